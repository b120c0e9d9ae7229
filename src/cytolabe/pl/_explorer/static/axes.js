// What tells size and direction: a line's axes, or else a scale bar and, in 3-D, a compass.

import { tissue } from "explorer/data.js";
import { roundStep, ticks } from "explorer/numbers.js";
import { INK, rule, write } from "explorer/pen.js";
import { BAND, PROFILE, position, profileAxis } from "explorer/space.js";
import { state } from "explorer/state.js";
import { brief } from "explorer/text.js";

export const SCALE_BAR = 72; // pixels that each takes up
export const COMPASS = 48;
const TICK = 4;

export function valueAxis(pen, { patterns }, viewport) {
  if (!patterns.length) return;
  const { low, high, height } = profileAxis(patterns);
  const yOf = (place) => viewport.project([0, place, 0])[1];
  const top = Math.max(yOf(PROFILE.high), 0);
  const bottom = Math.min(yOf(PROFILE.low), viewport.height);
  if (top >= bottom) return;
  rule(pen, [0, top], [0, bottom]);
  const valueAt = (y) =>
    low + ((high - low) * (y - yOf(PROFILE.low))) / (yOf(PROFILE.high) - yOf(PROFILE.low));
  for (const value of ticks(valueAt(bottom), valueAt(top), (bottom - top) / 22)) {
    const y = yOf(height(value));
    rule(pen, [-TICK, y], [0, y]);
    write(pen, brief(value), -TICK - 3, y, { align: "right" });
  }
}

// Below the band of one slide, in the coordinates that its sites came with.
export function positionAxis(pen, { ends }, half, viewport) {
  const [[left, y], [right]] = ends.map((site) =>
    viewport.project([position(half, site)[0], BAND.bottom, 0]),
  );
  const [first, last] = ends.map((site) => tissue.coordinates[site]);
  const from = Math.max(left, 0);
  const to = Math.min(right, viewport.width);
  if (from >= to || y < 0) return;
  const below = Math.min(y, viewport.height) + 3;
  const perPixel = (last - first) / (right - left);
  rule(pen, [from, below], [to, below]);
  const [low, high] = [from, to].map((x) => first + (x - left) * perPixel).sort((a, b) => a - b);
  for (const value of ticks(low, high, (to - from) / 45)) {
    const x = left + (value - first) / perPixel;
    rule(pen, [x, below], [x, below + TICK]);
    write(pen, brief(value), x, below + TICK + 8, { align: "center" });
  }
}

// A round length, in the units of the coordinates.
export function scaleBar(pen, x, y, viewport) {
  if (!tissue.length) return;
  const perPixel = tissue.length / viewport.scale;
  const length = roundStep((SCALE_BAR / 3) * perPixel);
  const half = length / perPixel / 2;
  rule(pen, [x - half, y - 6], [x + half, y - 6], { color: INK, width: 2 });
  write(pen, `${brief(length)} unit${length === 1 ? "" : "s"}`, x, y + 5, { font: "11px", align: "center" });
}

// Where anterior, posterior, dorsal and ventral point.
export function compass(pen, x, y, viewport) {
  const origin = viewport.project([0, 0, 0]);
  const along = state.camera.flip ? -1 : 1;
  const directions = { A: [-along, 0, 0], P: [along, 0, 0], D: [0, 0, 1], V: [0, 0, -1] };
  for (const [name, direction] of Object.entries(directions)) {
    const [dx, dy] = viewport
      .project(direction)
      .map((value, axis) => (value - origin[axis]) / viewport.scale);
    const length = Math.hypot(dx, dy);
    if (length < 0.2) continue;
    const reach = 9 + 7 / length;
    rule(pen, [x, y], [x + 9 * dx, y + 9 * dy]);
    write(pen, name, x + reach * dx, y + reach * dy, { font: "11px", align: "center" });
  }
}

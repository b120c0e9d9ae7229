// Everything that is drawn over the tissue. It is on a canvas so that a saved picture has it too.

import { WHITE, channels, css } from "explorer/colors.js";
import { palette, tissue } from "explorer/data.js";
import { BAND, is3D, isLine, position } from "explorer/space.js";
import { state } from "explorer/state.js";
import { rounded } from "explorer/text.js";

// Pixels above and below a panel's tissue.
export const CAPTION = 36;
export const LEGEND = 34;
export const SLIDE_NAME = 18;
const INSET = 16;
const INK = "#221d33";
const MUTED = "#666273";
const hasUnsupported = tissue.supported.includes(0);

export function drawLabels(pen, panel, viewport, { halves, slides }) {
  pen.save();
  pen.translate(viewport.x, viewport.y);
  pen.textBaseline = "middle";
  caption(pen, panel, viewport);
  legend(pen, panel, viewport);
  pen.beginPath();
  pen.rect(0, 0, viewport.width, viewport.height);
  pen.clip();
  for (const slide of slides) slideName(pen, slide, viewport);
  if (state.site !== null) ring(pen, halves, viewport);
  if (is3D) compass(pen, viewport);
  pen.restore();
}

// Returns the width that the text took.
function write(pen, text, x, y, { font = "12px", color = MUTED, align = "left", room = Infinity } = {}) {
  Object.assign(pen, { font: `${font} system-ui, sans-serif`, fillStyle: color, textAlign: align });
  pen.fillText(text, x, y, Math.min(room, 1e4));
  return Math.min(pen.measureText(text).width, room);
}

function caption(pen, { names, note }, { width }) {
  const room = width - 2 * INSET;
  const taken = write(pen, names.join(" + "), INSET, -CAPTION / 2, {
    font: "italic 600 16px",
    color: INK,
    room: room / 2,
  });
  write(pen, note, INSET + taken + 12, -CAPTION / 2 + 1, { room: room - taken - 12 });
}

function legend(pen, { id, names, patterns }, { width, height }) {
  const y = height + LEGEND / 2;
  const hasGrey = id === "predicted" && hasUnsupported;
  const room = (width - 2 * INSET) / (patterns.length + hasGrey) - 28;
  let x = INSET;
  const key = (color, text) => {
    pen.fillStyle = css(color);
    pen.fillRect(x, y - 5, 10, 10);
    x += 28 + write(pen, text, x + 14, y, { room });
  };
  if (patterns.length === 1) {
    const [pattern] = patterns;
    x += 6 + write(pen, rounded(pattern.low, pattern), x, y);
    for (let i = 0; i < 128; i++) {
      pen.fillStyle = css(palette.stain[2 * i]);
      pen.fillRect(x + i, y - 4, 2, 8);
    }
    x += 135 + 20 + write(pen, rounded(pattern.high, pattern), x + 135, y);
  } else {
    patterns.forEach((pattern, k) => {
      const range = pattern
        ? `${rounded(pattern.low, pattern)} to ${rounded(pattern.high, pattern)}`
        : "not measured";
      key(pattern ? channels(patterns.length)[k] : WHITE, `${names[k]}: ${range}`);
    });
  }
  if (hasGrey) key(palette.unsupported, "almost no cells");
}

function slideName(pen, { name, centre, extent }, viewport) {
  const [x, y] = viewport.project(isLine ? [centre[0], BAND.bottom, 0] : centre);
  const below = isLine ? 0 : (Math.max(extent[1], extent[2]) / 2 + tissue.radii[0]) * viewport.scale;
  write(pen, name, x, y + below + SLIDE_NAME - 6, {
    align: "center",
    room: Math.max(extent[0] * viewport.scale, 30),
  });
}

// Around the chosen site, or its mirror image if that is nearer.
function ring(pen, halves, viewport) {
  const points = halves.map((half) => position(half, state.site));
  if (isLine) points[0][1] = (BAND.bottom + BAND.top) / 2;
  const [[x, y]] = points.map((point) => viewport.project(point)).sort((a, b) => a[2] - b[2]);
  pen.beginPath();
  pen.arc(x, y, 4 + (isLine ? 4 : tissue.radii[state.site] * viewport.scale), 0, 2 * Math.PI);
  for (const [strokeStyle, lineWidth] of [
    ["white", 4],
    ["#e8590c", 2],
  ])
    Object.assign(pen, { strokeStyle, lineWidth }).stroke();
}

// Where anterior, posterior, dorsal and ventral point.
function compass(pen, viewport) {
  const [x, y] = [viewport.width - 40, viewport.height - 32];
  const origin = viewport.project([0, 0, 0]);
  const along = state.camera.flip ? -1 : 1;
  Object.assign(pen, { strokeStyle: "#a9a5b3", lineWidth: 1 });
  for (const [name, direction] of Object.entries({
    A: [-along, 0, 0],
    P: [along, 0, 0],
    D: [0, 0, 1],
    V: [0, 0, -1],
  })) {
    const [dx, dy] = viewport
      .project(direction)
      .map((value, axis) => (value - origin[axis]) / viewport.scale);
    const length = Math.hypot(dx, dy);
    if (length < 0.2) continue;
    pen.beginPath();
    pen.moveTo(x, y);
    pen.lineTo(x + 16 * dx, y + 16 * dy);
    pen.stroke();
    write(pen, name, x + (16 + 8 / length) * dx, y + (16 + 8 / length) * dy, {
      font: "11px",
      align: "center",
    });
  }
}

// Everything that is drawn around and over the tissue. It is on a canvas so that a saved picture has it too.

import { COMPASS, SCALE_BAR, compass, positionAxis, scaleBar, valueAxis } from "explorer/axes.js";
import { nSites, tissue } from "explorer/data.js";
import { ROW, legendRows } from "explorer/legend.js";
import { dot } from "explorer/numbers.js";
import { INK, shortened, widthOf, write } from "explorer/pen.js";
import { BAND, is3D, isLine, position } from "explorer/space.js";
import { state } from "explorer/state.js";

// Pixels around a panel's tissue.
export const MARGIN = { top: 40, left: isLine ? 52 : 12, right: 12 };
const LEAST_FOOT = 46;
const TEXT_LINE = 18;
const POSITION_AXIS = isLine ? TEXT_LINE : 0;
const GAUGES = isLine ? 0 : SCALE_BAR + (is3D ? COMPASS : 0);
// The height kept free below the tissue, for its axis and its slides' names.
export const UNDERLINE = POSITION_AXIS + (tissue.slideNames.length > 1 ? TEXT_LINE : 0);
const BEHIND = 3; // radii; a site's neighbours on a surface overlap it too, but from less far

// A panel's legend, which may take a third of its height, and the pixels that it needs.
export function footOf(pen, panel, width, height) {
  const rows = legendRows(pen, panel, width - GAUGES, Math.max(4, Math.floor(height / 3 / ROW)));
  return { rows, height: Math.max(LEAST_FOOT, POSITION_AXIS + ROW * (rows.length + 0.5)) };
}

export function drawLabels(pen, panel, foot, viewport, { halves, slides }, ringed) {
  pen.save();
  pen.translate(viewport.x, viewport.y);
  caption(pen, panel, viewport);
  const top = viewport.height + (foot.height + POSITION_AXIS - ROW * (foot.rows.length - 1)) / 2;
  foot.rows.forEach((row, k) => row.forEach(({ x, draw }) => draw(x, top + ROW * k)));
  const middle = viewport.height + LEAST_FOOT / 2;
  if (isLine) {
    valueAxis(pen, panel, viewport);
    for (const slide of slides) positionAxis(pen, slide, halves[0], viewport);
  } else {
    scaleBar(pen, viewport.width - GAUGES + SCALE_BAR / 2, middle, viewport);
    if (is3D) compass(pen, viewport.width - COMPASS / 2, middle, viewport);
  }
  pen.beginPath();
  pen.rect(0, 0, viewport.width, viewport.height);
  pen.clip();
  if (slides.length > 1) for (const slide of slides) slideName(pen, slide, viewport);
  if (ringed) ring(pen, ringed, viewport);
  pen.restore();
}

// Where the chosen site or its mirror image can be seen; nowhere if other sites cover it.
export function visiblePlace(halves, viewport) {
  const points = halves.map((half) => position(half, state.site));
  if (isLine) points[0][1] = (BAND.bottom + BAND.top) / 2;
  if (!is3D) return points[0];
  const forward = [2, 6, 10].map((i) => viewport.viewMatrix[i]);
  const toReader = forward.map((value) => value / Math.hypot(...forward));
  points.sort((a, b) => dot(b, toReader) - dot(a, toReader));
  return points.find((point) => !halves.some((half) => covers(half, point, toReader)));
}

function covers(half, [x, y, z], toReader) {
  for (let site = 0; site < nSites; site++) {
    const offset = [half[3 * site] - x, half[3 * site + 1] - y, half[3 * site + 2] - z];
    const nearer = dot(offset, toReader);
    const radius = tissue.radii[site];
    if (nearer > BEHIND * radius && dot(offset, offset) - nearer ** 2 < radius ** 2) return true;
  }
  return false;
}

// The note follows the names, or goes below them if that leaves it too little room.
function caption(pen, { names, note, isItalic }, { width }) {
  const font = `${isItalic ? "italic " : ""}600 16px`;
  const isShort = widthOf(pen, names.join(" + "), font) <= width;
  const share = (width - (names.length - 1) * widthOf(pen, " + ", font)) / names.length;
  const title = names.map((name) => (isShort ? name : shortened(pen, name, share, font))).join(" + ");
  const taken = widthOf(pen, title, font) + 12;
  const fits = !note || taken + widthOf(pen, note) <= width;
  write(pen, title, 0, fits ? -20 : -28, { font, color: INK });
  write(pen, note, fits ? taken : 0, fits ? -19 : -10, { room: width });
}

function slideName(pen, { name, centre, extent }, viewport) {
  const [x, y] = viewport.project(isLine ? [centre[0], BAND.bottom, 0] : centre);
  const below = isLine ? 0 : (Math.max(extent[1], extent[2]) / 2 + tissue.radii[0]) * viewport.scale;
  write(pen, name, x, y + below + UNDERLINE - 6, {
    align: "center",
    room: Math.max(extent[0] * viewport.scale, 30),
  });
}

function ring(pen, point, viewport) {
  const [x, y] = viewport.project(point);
  pen.beginPath();
  pen.arc(x, y, 4 + (isLine ? 4 : tissue.radii[state.site] * viewport.scale), 0, 2 * Math.PI);
  Object.assign(pen, { strokeStyle: "white", lineWidth: 5 }).stroke();
  Object.assign(pen, { strokeStyle: INK, lineWidth: 2 }).stroke();
}

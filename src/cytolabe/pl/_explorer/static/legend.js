// The key to a panel's colours, in as many rows as it needs.

import { css } from "explorer/colors.js";
import { palette } from "explorer/data.js";
import { shortened, widthOf, write } from "explorer/pen.js";
import { rounded } from "explorer/text.js";

export const ROW = 17;
const SWATCH = 14;
const RAMP = 100;
const SPACING = 14;

// Rows of entries, each with a width and a way to draw it. Those beyond `mostRows` are only counted.
export function legendRows(pen, { patterns, keys }, room, mostRows) {
  const entries = keys.map((key) => swatch(pen, key, room));
  if (patterns.length === 1) entries.unshift(ramp(pen, patterns[0]));
  const rows = [];
  let x = Infinity;
  for (const entry of entries) {
    if (x + entry.width > room) {
      rows.push([]);
      x = 0;
    }
    rows.at(-1).push({ ...entry, x });
    x += entry.width + SPACING;
  }
  if (rows.length <= mostRows) return rows;
  const more = `and ${rows.splice(mostRows - 1).flat().length} more`;
  return [...rows, [{ x: 0, draw: (x, y) => write(pen, more, x, y) }]];
}

function swatch(pen, { color, text, suffix = "" }, room) {
  const label = shortened(pen, text, room - SWATCH - widthOf(pen, suffix)) + suffix;
  return {
    width: SWATCH + widthOf(pen, label),
    draw(x, y) {
      Object.assign(pen, { fillStyle: css(color) }).fillRect(x, y - 5, 10, 10);
      write(pen, label, x + SWATCH, y);
    },
  };
}

function ramp(pen, pattern) {
  const [low, high] = [pattern.low, pattern.high].map((value) => rounded(value, pattern));
  const start = widthOf(pen, low) + 6;
  return {
    width: start + RAMP + 6 + widthOf(pen, high),
    draw(x, y) {
      write(pen, low, x, y);
      for (let i = 0; i < RAMP; i++) {
        pen.fillStyle = css(palette.stain[Math.round((255 * i) / (RAMP - 1))]);
        pen.fillRect(x + start + i, y - 4, 2, 8);
      }
      write(pen, high, x + start + RAMP + 6, y);
    },
  };
}

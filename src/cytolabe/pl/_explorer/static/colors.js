// Sites' colours, as in `pl.virtual_embryo`.

import { nSites, palette } from "explorer/data.js";
import { clamp } from "explorer/numbers.js";
import { MOST_GENES, state } from "explorer/state.js";

export const WHITE = [255, 255, 255]; // for what is missing
export const css = (color) => `rgb(${color})`;

// The colour that stands for each of `count` genes. Two that are left of three keep theirs.
export function channels(count) {
  if (count === 1) return [palette.stain[170]];
  if (state.vacancy === null) return palette.channels[count];
  return palette.channels[MOST_GENES].toSpliced(state.vacancy, 1);
}

export const unsupportedColor = (count) => (count === 1 ? palette.unsupported : palette.unsupportedInOverlay);

const level = ({ values, low, high }, site) => (values[site] - low) / (high - low);

// RGBA for every site. One pattern is a stain; several add up as light, and a null among them gives none.
export function paint(patterns, supported) {
  const colors = new Uint8ClampedArray(4 * nSites).fill(255);
  const hues = channels(patterns.length);
  for (let site = 0; site < nSites; site++) {
    let color;
    if (supported && !supported[site]) color = unsupportedColor(patterns.length);
    else color = patterns.length === 1 ? stain(patterns[0], site) : mixture(patterns, hues, site);
    colors.set(color, 4 * site);
  }
  return colors;
}

const stain = (pattern, site) =>
  palette.stain[clamp(Math.floor(256 * level(pattern, site)), 0, 255)] ?? WHITE;

function mixture(patterns, hues, site) {
  const lights = patterns.map((pattern) => (pattern ? clamp(level(pattern, site), 0, 1) ** 2 || 0 : 0));
  const shared = Math.min(...lights);
  return palette.shared[patterns.length].map((value, part) =>
    lights.reduce(
      (sum, light, k) => sum + (light - shared) * hues[k][part],
      palette.unstained + shared * value,
    ),
  );
}

// Sites' colours, as in `pl.virtual_embryo`.

import { nSites, palette } from "explorer/data.js";
import { clamp } from "explorer/numbers.js";

export const WHITE = [255, 255, 255]; // for what is missing
export const css = (color) => `rgb(${color})`;

// The colour that stands for each of `count` genes.
export const channels = (count) => (count === 1 ? [palette.stain[170]] : palette.channels[count]);

export const level = ({ values, low, high }, site) => (values[site] - low) / (high - low);

// RGBA for every site. One pattern is a stain; several add up as light, and a null among them gives none.
export function paint(patterns, supported) {
  const colors = new Uint8ClampedArray(4 * nSites).fill(255);
  const hues = channels(patterns.length);
  for (let site = 0; site < nSites; site++) {
    if (supported && !supported[site]) {
      colors.set(palette.unsupported, 4 * site);
    } else if (patterns.length === 1) {
      const color = palette.stain[clamp(Math.floor(256 * level(patterns[0], site)), 0, 255)];
      colors.set(color ?? WHITE, 4 * site);
    } else {
      colors.fill(palette.unstained, 4 * site, 4 * site + 3);
      patterns.forEach((pattern, k) => {
        const light = pattern ? clamp(level(pattern, site), 0, 1) ** 2 || 0 : 0;
        for (let part = 0; part < 3; part++) colors[4 * site + part] += light * hues[k][part];
      });
    }
  }
  return colors;
}

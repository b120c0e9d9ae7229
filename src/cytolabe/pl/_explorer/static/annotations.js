// Columns of `obs` and the make-up of spots, as annotations.py described them.

import { channels, paint } from "explorer/colors.js";
import { annotations, genes, nSites, palette, tissue } from "explorer/data.js";
import { readFloats } from "explorer/parts.js";
import { count, percent, rounded } from "explorer/text.js";

const N_NAMED = 5; // of a spot's cell types, in its tooltip
const MOST_PIES = 6000; // as in `pl.virtual_embryo`; smaller ones cannot be read
const GREY = palette.unsupported;

// Each gives the sites' colours, the keys to them, and the lines that describe one site.
const READERS = {
  quantity(annotation, values) {
    const pattern = { ...annotation, values };
    const isKnown = values.map((value) => !Number.isNaN(value));
    return {
      patterns: [pattern],
      hues: channels(1),
      colors: paint([pattern], isKnown),
      keys: isKnown.includes(0) ? [{ color: GREY, text: "missing" }] : [],
      describe: (site) => [`${annotation.name}: ${rounded(values[site], pattern)}`],
    };
  },

  labels({ name, labels, colors }, codes) {
    const sizes = labels.map(() => 0);
    for (const code of codes) sizes[code]++;
    return {
      colors: colorsOf((site) => colors[codes[site]]),
      keys: labels.map((text, k) => ({ color: colors[k], text, amount: count(sizes[k], "site") })),
      describe: (site) => [`${name}: ${labels[codes[site]]}`],
    };
  },

  shares({ labels, colors }, values) {
    const at = (site) => values.subarray(site * labels.length, (site + 1) * labels.length);
    const known = [...Array(nSites).keys()].filter((site) => !Number.isNaN(at(site)[0]));
    const keys = labels.map((text, k) => {
      const total = known.reduce((sum, site) => sum + at(site)[k], 0);
      const gene = genes.names.indexOf(text);
      return { color: colors[k], text, amount: percent(total / known.length), gene };
    });
    const hasPies = tissue.dimensions === 2 && nSites <= MOST_PIES;
    return {
      isComposition: true,
      note: hasPies ? "each cell type's share" : "the main cell type",
      pies: hasPies && { sites: known, at, colors },
      colors: colorsOf((site) => colors[at(site).indexOf(Math.max(...at(site)))] ?? GREY),
      keys: known.length < nSites ? [...keys, { color: GREY, text: "no counts" }] : keys,
      describe: (site) =>
        labels
          .map((label, k) => ({ label, share: at(site)[k] }))
          .filter(({ share }) => share >= 0.005)
          .sort((a, b) => b.share - a.share)
          .slice(0, N_NAMED)
          .map(({ label, share }) => `${label}: ${percent(share)}`),
    };
  },
};

export async function annotationPanel(name) {
  const annotation = annotations.find((each) => each.name === name);
  const look = READERS[annotation.kind](annotation, await readFloats(annotation.part));
  return { id: "annotation", names: [name], note: "", patterns: [], ...look };
}

function colorsOf(colorAt) {
  const colors = new Uint8ClampedArray(4 * nSites).fill(255);
  for (let site = 0; site < nSites; site++) colors.set(colorAt(site), 4 * site);
  return colors;
}

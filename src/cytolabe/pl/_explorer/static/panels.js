// The panels of the genes on show: as predicted, and before that as measured.

import { WHITE, channels, paint, unsupportedColor } from "explorer/colors.js";
import { genes, measured, palette, predicted, tissue } from "explorer/data.js";
import { rounded } from "explorer/text.js";

export function genePanels(shown) {
  const hasMeasured = shown.some((each) => each.measured);
  const notes = [(hasMeasured || genes.reliability) && "predicted", ...evidence(shown)];
  const prediction = panel(shown, "predicted", predicted, notes, tissue.supported);
  return hasMeasured ? [panel(shown, "measured", measured, ["measured"], null), prediction] : [prediction];
}

function evidence(shown) {
  const markers = shown.filter(({ gene }) => genes.isMarker[gene]).map(({ name }) => name);
  if (shown.length > 1) return [markers.length && `mapped on ${markers.join(", ")}`];
  const [{ gene, r }] = shown;
  return [
    r !== null && `r = ${r.toFixed(2)}${markers.length ? " (mapped on)" : ""}`,
    genes.reliability && `reliability ${genes.reliability[gene].toFixed(2)}`,
  ];
}

function panel(shown, id, matrix, notes, supported) {
  const names = shown.map(({ name }) => name);
  const patterns = shown.map((each) => each[id]);
  const keys = patterns.length > 1 ? overlayKeys(names, patterns) : [];
  if (supported?.includes(0))
    keys.push({ color: unsupportedColor(patterns.length), text: "almost no cells" });
  const valueAt = (pattern, site) => (pattern ? rounded(pattern.values[site], pattern) : "not measured");
  return {
    id,
    names,
    isItalic: !genes.areTypes,
    note: [...notes, matrix.isNormalized && "log-normalised"].filter(Boolean).join(", "),
    patterns,
    hues: channels(patterns.length),
    colors: paint(patterns, supported),
    keys,
    describe: (site) => [
      ...patterns.map((pattern, k) => `${names[k]}: ${valueAt(pattern, site)}`),
      ...(supported && !supported[site] ? ["Almost no cells land here"] : []),
    ],
  };
}

function overlayKeys(names, patterns) {
  const keys = patterns.map((pattern, k) => ({
    color: pattern ? channels(patterns.length)[k] : WHITE,
    text: names[k],
    suffix: pattern
      ? `: ${rounded(pattern.low, pattern)} to ${rounded(pattern.high, pattern)}`
      : ": not measured",
  }));
  const shared = {
    color: palette.shared[patterns.length],
    text: patterns.length === 2 ? "both" : "all three",
  };
  return patterns.includes(null) ? keys : [...keys, shared];
}

// A gene as a line in a list.

import { genes, isMeasured } from "explorer/data.js";
import { canOverlay, choose } from "explorer/state.js";
import { element } from "explorer/text.js";

export function geneName(gene) {
  return element("span", { className: "name", title: genes.names[gene] }, genes.names[gene]);
}

export function meter(gene) {
  if (!genes.reliability) return null;
  const label = `reliability ${genes.reliability[gene].toFixed(2)}`;
  const style = `--share: ${100 * genes.reliability[gene]}%`;
  return element("span", { className: "meter", role: "img", title: label, style });
}

export function tag(gene) {
  const text = genes.isMarker[gene] ? "marker" : isMeasured(gene) && "measured";
  return text && element("span", { className: "tag" }, text);
}

export function geneRow(gene, score) {
  const pick = { className: "pick", onclick: (event) => choose(gene, event.shiftKey) };
  const overlay = {
    className: "icon",
    ariaLabel: `Overlay ${genes.names[gene]}`,
    title: "Overlay",
    disabled: !canOverlay(gene),
    onclick: () => choose(gene, true),
  };
  return element(
    "li",
    {},
    element(
      "button",
      pick,
      geneName(gene),
      tag(gene),
      meter(gene),
      element("span", { className: "score" }, score),
    ),
    element("button", overlay, "+"),
  );
}

// What is on show, and the link that restores it.

import { genes, nSites } from "explorer/data.js";
import { OPENING_CAMERA } from "explorer/space.js";

export const MOST_GENES = 3;
const CAMERA_FIELDS = ["turn", "tilt", "zoom", "x", "y", "z", "flip"];

export const state = parse(location.hash);
const listeners = [];

// Call `listener` now, and whenever one of `keys` changes.
export function watch(keys, listener) {
  listeners.push({ keys, listener });
  listener();
}

export function update(changes) {
  Object.assign(state, changes);
  for (const { keys, listener } of listeners) if (keys.some((key) => key in changes)) listener();
}

export const canOverlay = (gene) => state.genes.length < MOST_GENES && !state.genes.includes(gene);

export function choose(gene, isOverlay) {
  if (!isOverlay) update({ genes: [gene] });
  else if (canOverlay(gene)) update({ genes: [...state.genes, gene] });
}

export function fragment() {
  const fields = new URLSearchParams(state.genes.map((gene) => ["gene", genes.names[gene]]));
  fields.set("camera", CAMERA_FIELDS.map((name) => +state.camera[name].toFixed(5)).join("_"));
  if (state.mirror) fields.set("mirror", 1);
  if (state.site !== null) fields.set("site", state.site);
  if (state.site !== null) fields.set("ranking", state.ranking);
  return `#${fields}`;
}

// Whatever a link gets wrong is left as the page opens; genes that the page lacks are listed in `unknown`.
function parse(hash) {
  const fields = new URLSearchParams(hash.slice(1));
  const names = [...new Set(fields.getAll("gene"))];
  const found = names.map((name) => genes.names.indexOf(name)).filter((gene) => gene >= 0);
  const numbers = (fields.get("camera") ?? "").split("_").map(Number);
  const hasCamera = numbers.length === CAMERA_FIELDS.length && numbers.every(Number.isFinite);
  const site = Number.parseInt(fields.get("site"));
  return {
    genes: found.length ? found.slice(0, MOST_GENES) : genes.opening,
    unknown: names.filter((name) => !genes.names.includes(name)),
    camera: hasCamera
      ? Object.fromEntries(CAMERA_FIELDS.map((name, i) => [name, numbers[i]]))
      : OPENING_CAMERA,
    mirror: fields.has("mirror"),
    site: site >= 0 && site < nSites ? site : null,
    ranking: fields.get("ranking") === "highest" ? "highest" : "enriched",
  };
}

// A notebook's frame has no address of its own.
export const hasAddress = ["file:", "http:", "https:"].includes(location.protocol);

if (hasAddress) {
  let timer;
  addEventListener("hashchange", () => update(parse(location.hash)));
  listeners.push({
    keys: Object.keys(state),
    listener() {
      // Browsers limit how often the address may change.
      clearTimeout(timer);
      timer = setTimeout(() => history.replaceState(null, "", fragment()), 300);
    },
  });
}

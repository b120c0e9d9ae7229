// What is on show, the way back from it, and the link that restores it.

import { annotations, genes, nSites, opening } from "explorer/data.js";
import { OPENING_CAMERA } from "explorer/space.js";

export const MOST_GENES = 3;
const RANKINGS = genes.areTypes ? ["highest", "enriched"] : ["enriched", "highest"];
const CAMERA_FIELDS = ["turn", "tilt", "zoom", "x", "y", "z", "flip"];

// A notebook's frame has no address of its own.
export const hasAddress = ["file:", "http:", "https:"].includes(location.protocol);

// An `annotation` is shown in place of the `genes`. `vacancy` is the colour that a third gene has left free.
export const state = parse(location.hash);
const listeners = [];
const earlier = [];

// Call `listener` now, and whenever one of `keys` changes.
export function watch(keys, listener) {
  listeners.push({ keys, listener });
  listener();
}

export function update(changes) {
  Object.assign(state, changes);
  for (const { keys, listener } of listeners) if (keys.some((key) => key in changes)) listener();
}

const choice = ({ genes, vacancy, annotation }) => ({ genes, vacancy, annotation });

// A new choice of what to show is a step that Undo and the browser's Back both take back.
export function show(changes) {
  const chosen = choice({ ...state, ...changes });
  if (JSON.stringify(chosen) === JSON.stringify(choice(state))) return;
  earlier.push(choice(state));
  step(chosen);
}

export const canUndo = () => earlier.length > 0;
export const undo = () => step(earlier.pop());

function step(chosen) {
  if (hasAddress) history.replaceState(null, "", fragment());
  update(chosen);
  if (hasAddress) history.pushState(null, "", fragment());
}

export const canOverlay = (gene) =>
  state.annotation === null && state.genes.length < MOST_GENES && !state.genes.includes(gene);

export function choose(gene, isOverlay) {
  if (isOverlay && !canOverlay(gene)) return;
  const chosen = isOverlay ? state.genes.toSpliced(state.vacancy ?? MOST_GENES, 0, gene) : [gene];
  show({ genes: chosen, vacancy: null, annotation: null });
}

export function remove(gene) {
  const place = state.genes.indexOf(gene);
  show({ genes: state.genes.toSpliced(place, 1), vacancy: state.genes.length === MOST_GENES ? place : null });
}

export function fragment() {
  const fields = new URLSearchParams(state.genes.map((gene) => ["gene", genes.names[gene]]));
  if (state.vacancy !== null) fields.set("vacancy", state.vacancy);
  if (state.annotation !== null) fields.set("color", state.annotation);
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
  const vacancy = Number.parseInt(fields.get("vacancy"));
  const annotation = annotations.find(({ name }) => name === fields.get("color"));
  return {
    genes: found.length ? found.slice(0, MOST_GENES) : opening.genes,
    vacancy: found.length === MOST_GENES - 1 && vacancy >= 0 && vacancy < MOST_GENES ? vacancy : null,
    annotation: annotation?.name ?? (found.length ? null : opening.annotation),
    unknown: names.filter((name) => !genes.names.includes(name)),
    camera: hasCamera
      ? Object.fromEntries(CAMERA_FIELDS.map((name, i) => [name, numbers[i]]))
      : OPENING_CAMERA,
    mirror: fields.has("mirror"),
    site: site >= 0 && site < nSites ? site : null,
    ranking: RANKINGS.find((name) => name === fields.get("ranking")) ?? RANKINGS[0],
  };
}

if (hasAddress) {
  let timer;
  addEventListener("popstate", () => update(parse(location.hash)));
  listeners.push({
    keys: Object.keys(state),
    listener() {
      // Browsers limit how often the address may change.
      clearTimeout(timer);
      timer = setTimeout(() => history.replaceState(null, "", fragment()), 300);
    },
  });
}

// Start the page, and show what is chosen.

import { byId, count } from "explorer/text.js";

function warn(text) {
  Object.assign(byId("failure"), { hidden: !text, textContent: text });
}

async function start() {
  // Imported here, so that a failure to load gets a message.
  const { genes, nSites, noun, readGene } = await import("explorer/data.js");
  const { state, watch } = await import("explorer/state.js");
  const { annotationPanel } = await import("explorer/annotations.js");
  const { genePanels } = await import("explorer/panels.js");
  const { showPanels } = await import("explorer/stage.js");
  for (const name of ["controls", "share", "search"]) await import(`explorer/${name}.js`);
  const { showCards, showKeys } = await import("explorer/sidebar.js");
  byId("counts").textContent = `${count(genes.names.length, noun)} at ${count(nSites, "site")}`;
  let latest;
  watch(["genes", "annotation"], async () => {
    const { annotation, unknown } = state;
    byId("stage").ariaBusy = true;
    warn(unknown.length ? `This page has no ${noun} named ${unknown.splice(0).join(", ")}.` : "");
    const reading =
      annotation === null ? Promise.all(state.genes.map(readGene)) : annotationPanel(annotation);
    latest = reading;
    const shown = await reading;
    if (reading !== latest) return;
    showPanels(annotation === null ? genePanels(shown) : [shown]);
    (annotation === null ? showCards : showKeys)(shown);
  });
}

function giveUp(reason) {
  byId("counts").textContent = "";
  warn(reason);
}

if (!byId("end")) giveUp("This file is incomplete. Copy or download it again.");
else start().catch((error) => giveUp(`This page needs a recent browser with WebGL 2. (${error.message})`));

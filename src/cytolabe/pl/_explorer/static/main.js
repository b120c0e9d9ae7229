// Start the page, and show the genes that are chosen.

import { byId, count } from "explorer/text.js";

function warn(text) {
  Object.assign(byId("failure"), { hidden: !text, textContent: text });
}

async function start() {
  // Imported here, so that a failure to load gets a message.
  const { genes, nSites, readGene } = await import("explorer/data.js");
  const { state, watch } = await import("explorer/state.js");
  const { showPanels } = await import("explorer/stage.js");
  for (const name of ["controls", "share", "search"]) await import(`explorer/${name}.js`);
  const { showCards } = await import("explorer/sidebar.js");
  byId("counts").textContent = `${count(genes.names.length, "gene")} at ${count(nSites, "site")}`;
  watch(["genes"], async () => {
    const chosen = state.genes;
    byId("stage").ariaBusy = true;
    warn(state.unknown.length ? `This page has no gene named ${state.unknown.splice(0).join(", ")}.` : "");
    const shown = await Promise.all(chosen.map(readGene));
    if (chosen !== state.genes) return;
    showPanels(shown);
    showCards(shown);
  });
}

function giveUp(reason) {
  byId("counts").textContent = "";
  warn(reason);
}

if (!byId("end")) giveUp("This file is incomplete. Copy or download it again.");
else start().catch((error) => giveUp(`This page needs a recent browser with WebGL 2. (${error.message})`));

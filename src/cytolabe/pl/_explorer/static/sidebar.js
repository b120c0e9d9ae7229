// The genes or labels on show, the genes that resemble the first, and the top genes of a site.

import { channels, css } from "explorer/colors.js";
import { genes, measured, predicted, tissue } from "explorer/data.js";
import { geneName, geneRow, meter } from "explorer/rows.js";
import { choose, remove, state, update, watch } from "explorer/state.js";
import { byId, element, percent, rounded } from "explorer/text.js";

const N_SIMILAR = 20;
const N_TOP = 10;

let describe = () => []; // a site, by the annotation on show

const swatch = (color) => element("span", { className: "swatch", style: `background: ${css(color)}` });

export function showCards(shown) {
  const cards = shown.map(({ gene, name, r }, k) => {
    const note = (text, style = "") => element("p", { className: `note ${style}` }, text);
    const removal = {
      className: "icon",
      ariaLabel: `Remove ${name}`,
      disabled: shown.length === 1,
      onclick: () => remove(gene),
    };
    return element(
      "li",
      {},
      element(
        "div",
        { className: "heading" },
        swatch(channels(shown.length)[k]),
        geneName(gene),
        element("button", removal, "×"),
      ),
      genes.reliability && element("p", {}, `Reliability ${genes.reliability[gene].toFixed(2)}`, meter(gene)),
      r !== null
        ? element("p", {}, `Fit to measured: r = ${r.toFixed(2)}`)
        : measured && note("Not measured in the atlas"),
      genes.isMarker[gene] &&
        note("A marker: the cells were mapped on it, so its fit is no evidence.", "warning"),
    );
  });
  showChoice(cards, () => []);
}

export function showKeys(panel) {
  const lines = panel.keys.map(({ color, text, amount, gene = -1 }) => {
    const name = element("span", { className: "label", title: text }, text);
    const parts = [swatch(color), name, element("span", { className: "note" }, amount)];
    if (gene < 0) return element("p", { className: "key" }, ...parts);
    return element("button", { className: "key pick", onclick: () => choose(gene, false) }, ...parts);
  });
  const heading = element("div", { className: "heading" }, element("h2", {}, panel.names[0]));
  // A site's own list has its shares already.
  showChoice([element("li", {}, heading, ...lines)], panel.isComposition ? () => [] : panel.describe);
}

function showChoice(cards, describer) {
  refill(byId("shown"), cards);
  byId("likes").hidden = state.annotation !== null;
  describe = describer;
  describeSite();
}

function describeSite() {
  byId("site-label").textContent = state.site === null ? "" : describe(state.site).join("\n");
}

// Keyboard users keep their place when a list changes under them.
function refill(list, items) {
  const place = [...list.children].findIndex((item) => item.contains(document.activeElement));
  list.replaceChildren(...items);
  if (place < 0) return;
  (items[Math.min(place, items.length - 1)]?.querySelector("button:enabled") ?? list).focus({
    preventScroll: true,
  });
}

// Keep `list` filled with the rows that `compute` gives for the present state; earlier work is abandoned.
function keepFilled(list, keys, compute) {
  let work;
  watch(keys, async () => {
    work?.abort();
    const { signal } = (work = new AbortController());
    list.ariaBusy = true;
    try {
      const rows = await compute(signal);
      signal.throwIfAborted();
      refill(list, rows);
      list.ariaBusy = false;
    } catch (error) {
      if (!signal.aborted) throw error;
    }
  });
}

function best(scores, length) {
  const known = [...scores.keys()].filter((gene) => !Number.isNaN(scores[gene]));
  return known.sort((a, b) => scores[b] - scores[a]).slice(0, length);
}

keepFilled(byId("similar"), ["genes"], async (signal) => {
  const [gene] = state.genes;
  byId("similar-name").replaceChildren("Similar to ", geneName(gene));
  // The picture comes first.
  await new Promise((resolve) => setTimeout(resolve, 60));
  const r = await predicted.correlations(gene, tissue.supported, signal);
  r[gene] = NaN;
  if (!r.some(Boolean)) return [element("li", { className: "note" }, "None")];
  return best(r, N_SIMILAR).map((other) => geneRow(other, rounded(r[other], { step: 0.01 })));
});

watch(["site"], () => {
  byId("site").hidden = state.site === null;
  if (state.site === null) return;
  byId("site-name").textContent = `Site ${tissue.names[state.site]}`;
  byId("site-unsupported").hidden = Boolean(tissue.supported[state.site]);
  describeSite();
  // The site comes first in the sidebar, which on a short screen may itself be out of sight.
  byId("site").parentElement.scrollTo(0, 0);
  byId("ranking").scrollIntoView({ block: "nearest" });
});

keepFilled(byId("top-genes"), ["site", "ranking", "genes"], async (signal) => {
  const { site, ranking } = state;
  if (site === null) return [];
  byId("ranking").value = ranking;
  const values = await predicted.site(site, signal);
  const scores =
    ranking === "highest" ? values : values.map((value, gene) => value - predicted.scale(gene).mean);
  const sign = (gene) => (ranking !== "highest" && scores[gene] > 0 ? "+" : "");
  const amount = (gene) =>
    genes.areTypes ? percent(scores[gene]) : rounded(scores[gene], predicted.scale(gene));
  return best(scores, N_TOP).map((gene) => geneRow(gene, sign(gene) + amount(gene)));
});

document.body.classList.toggle("types", genes.areTypes);
if (genes.reliability) byId("columns").prepend("reliability ");
byId("ranking").onchange = ({ target }) => update({ ranking: target.value });
byId("close-site").onclick = () => {
  update({ site: null });
  byId("tissue").focus();
};

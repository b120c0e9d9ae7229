// The search box.

import { genes, noun } from "explorer/data.js";
import { geneName, meter, tag } from "explorer/rows.js";
import { MOST_GENES, canOverlay, choose, state } from "explorer/state.js";
import { byId, count, element } from "explorer/text.js";

const MOST_MATCHES = 60;
const [input, list, dropdown] = ["search", "matches", "dropdown"].map(byId);
const spellings = [genes.names, ...genes.aliases];
const folded = spellings.map((names) => names.map((name) => name.toLowerCase()));
const byReliability = [...genes.names.keys()].sort(
  (a, b) => genes.reliability?.[b] - genes.reliability?.[a] || 0,
);
let matches = [];
let active = 0;

// The name as typed, then in another case (in the fly, D and d differ), then its start, then any part of it.
function find(typed) {
  const query = typed.trim();
  const lower = query.toLowerCase();
  const tiers = [[], [], [], []];
  for (const gene of byReliability) {
    const ranks = folded.map((names, k) =>
      [
        spellings[k][gene] === query,
        names[gene] === lower,
        names[gene].startsWith(lower),
        names[gene].includes(lower),
        true,
      ].indexOf(true),
    );
    const rank = query ? Math.min(...ranks) : 0;
    const spelling = query ? ranks.indexOf(rank) : 0;
    tiers[rank]?.push({ gene, alias: spelling > 0 && spellings[spelling][gene] });
  }
  return tiers.flat();
}

function option({ gene, alias }, index) {
  const overlay = element(
    "span",
    { className: "icon", title: "Overlay", ariaHidden: true, ariaDisabled: !canOverlay(gene) },
    "+",
  );
  const onclick = (event) => accept(gene, event.shiftKey || event.target === overlay);
  const other = alias && element("span", { className: "alias" }, alias);
  return element(
    "li",
    { id: `match-${index}`, role: "option", onclick },
    geneName(gene),
    other,
    tag(gene),
    meter(gene),
    overlay,
  );
}

function open() {
  const found = find(input.value);
  matches = found.slice(0, MOST_MATCHES);
  list.replaceChildren(...matches.map(option));
  const hint = state.genes.length < MOST_GENES ? "Shift+Enter overlays" : "the overlay is full";
  byId("match-count").textContent = found.length
    ? `${count(found.length, noun)} · ${hint}`
    : `No ${noun} matches`;
  setOpen(true);
  activate(0);
}

function setOpen(isOpen) {
  dropdown.hidden = !isOpen;
  input.ariaExpanded = isOpen;
}

function activate(index) {
  active = index;
  [...list.children].forEach((item, i) => (item.ariaSelected = i === active));
  list.children[active]?.scrollIntoView({ block: "nearest" });
  input.setAttribute("aria-activedescendant", list.children[active]?.id ?? "");
}

function accept(gene, isOverlay) {
  const isAdded = isOverlay && state.annotation === null;
  if (isAdded && !canOverlay(gene)) return;
  choose(gene, isAdded);
  input.value = "";
  setOpen(false);
}

input.placeholder = input.ariaLabel = `Search ${noun}s`;
input.oninput = input.onclick = open;
input.onblur = () => setOpen(false);
dropdown.onmousedown = (event) => event.preventDefault(); // keeps the focus in the box
input.onkeydown = (event) => {
  const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.key === "Escape") setOpen(false);
  else if (!move && event.key !== "Enter") return;
  else if (dropdown.hidden) open();
  else if (matches.length && move) activate((active + move + matches.length) % matches.length);
  else if (matches.length) accept(matches[active].gene, event.shiftKey);
  event.preventDefault();
};
addEventListener("keydown", (event) => {
  // The box keeps the focus after a search; only within a name is a slash a letter.
  if (event.key !== "/" || (event.target === input && input.value && matches.length)) return;
  event.preventDefault();
  input.focus();
  input.select();
});
// Someone may have typed while the page was loading.
if (input.value) open();

// The link and the picture.

import { file, genes } from "explorer/data.js";
import { picture } from "explorer/stage.js";
import { fragment, hasAddress, state } from "explorer/state.js";
import { byId, element } from "explorer/text.js";

byId("copy-link").onclick = async () => {
  const [note, text] = [byId("link-note"), byId("link-text")];
  text.value = (hasAddress ? location.href.split("#")[0] : encodeURIComponent(file)) + fragment();
  const use = hasAddress
    ? "This link restores the view."
    : "Put the file's folder before this link to restore the view.";
  note.textContent = use;
  byId("link").showPopover();
  text.focus();
  text.select();
  // Where the browser refuses, the link stands selected for the reader to copy.
  navigator.clipboard?.writeText(text.value).then(
    () => (note.textContent = `Copied. ${use}`),
    () => {},
  );
};

byId("save-png").onclick = () => {
  const download = `${state.annotation ?? state.genes.map((gene) => genes.names[gene]).join("+")}.png`;
  element("a", { download, href: picture().toDataURL() }).click();
};

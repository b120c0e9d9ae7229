// The buttons and keys that move the camera, and that choose what colours the tissue.

import { annotations, noun } from "explorer/data.js";
import { clamp } from "explorer/numbers.js";
import { VIEWS, ZOOMS, is3D } from "explorer/space.js";
import { moveCamera, pickMiddle, viewport } from "explorer/stage.js";
import { canUndo, show, state, undo, update, watch } from "explorer/state.js";
import { byId, element } from "explorer/text.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ZOOM_KEYS = { "+": 0.25, "=": 0.25, "-": -0.25 };

for (const [name, camera] of Object.entries(VIEWS)) {
  const onclick = () => moveCamera(is3D ? camera : { ...camera, flip: state.camera.flip });
  const button = byId("views").appendChild(element("button", { onclick }, name));
  if (is3D)
    watch(
      ["camera"],
      () => (button.ariaPressed = ["turn", "tilt", "flip"].every((key) => state.camera[key] === camera[key])),
    );
}

const mirror = Object.assign(byId("mirror"), {
  textContent: "Mirror",
  title: is3D ? "Complete half an embryo with its mirror image" : "Swap left and right",
  onclick: () =>
    is3D
      ? update({ mirror: !state.mirror })
      : moveCamera({ flip: 1 - state.camera.flip, x: -state.camera.x }),
});
watch(["camera", "mirror"], () => (mirror.ariaPressed = is3D ? state.mirror : Boolean(state.camera.flip)));

const choices = [null, ...annotations.map(({ name }) => name)];
const colorBy = byId("color-by");
colorBy.append(...choices.map((name) => element("option", {}, name ?? `${noun}s`)));
colorBy.parentElement.hidden = !annotations.length;
colorBy.onchange = () => show({ annotation: choices[colorBy.selectedIndex] });
byId("undo").onclick = undo;
watch(["annotation"], () => {
  colorBy.selectedIndex = choices.indexOf(state.annotation);
  byId("undo").disabled = !canUndo();
});

byId("tissue").onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const { turn, tilt, zoom } = state.camera;
  const [right, down] = ARROWS[event.key] ?? [];
  if (event.key === "Enter") {
    pickMiddle();
  } else if (event.key === "Escape") {
    update({ site: null });
  } else if (event.key in ZOOM_KEYS) {
    moveCamera({ zoom: clamp(zoom + ZOOM_KEYS[event.key], ZOOMS.min, ZOOMS.max) });
  } else if (right === undefined) {
    return;
  } else if (is3D && !event.shiftKey) {
    moveCamera({ turn: (turn + 15 * right) % 360, tilt: clamp(tilt + 15 * down, -90, 90) });
  } else {
    const seen = viewport();
    const [x, y, z = 0] = seen.unproject([seen.width / 2 - 20 * right, seen.height / 2 - 20 * down]);
    moveCamera({ x, y, z });
  }
  event.preventDefault();
};

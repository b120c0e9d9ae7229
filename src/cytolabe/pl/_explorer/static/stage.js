// The panels of tissue, which share one camera.

import { tissue } from "explorer/data.js";
import { MARGIN, UNDERLINE, drawLabels, footOf, visiblePlace } from "explorer/labels.js";
import { layersOf } from "explorer/layers.js";
import { readPart } from "explorer/parts.js";
import { ZOOMS, arrange, footprint, is3D } from "explorer/space.js";
import { state, update, watch } from "explorer/state.js";
import { byId, element } from "explorer/text.js";

const PRINT_RATIO = 3; // pixels of a saved picture, for each of the page
const STILL = 6; // pixels that a pointer may move during a click
const [stage, canvas, labels, tooltip] = ["stage", "tissue", "labels", "tooltip"].map(byId);
const pen = labels.getContext("2d");
let panels = [];
let feet = []; // each panel's legend
let isTouched = false; // a finger does not hover, though the browser feigns a mouse after a tap
let fit = 0; // the zoom at which the tissue fills a panel

const isLost = () => canvas.getContext("webgl2")?.isContextLost();

document.head.append(element("script", {}, await (await readPart("library")).text()));
const renderer = await new Promise((resolve, reject) => {
  const created = new deck.Deck({
    canvas,
    deviceProps: { webgl: { antialias: false } },
    pickingRadius: 4,
    layerFilter: ({ layer, viewport }) => layer.id.startsWith(viewport.id),
    getCursor: ({ isDragging, isHovering }) => (isDragging ? "grabbing" : isHovering ? "pointer" : "grab"),
    onLoad: () => resolve(created),
    onError: (error) => reject(error) ?? (isLost() || reportError(error)),
    onViewStateChange: ({
      viewState: {
        rotationOrbit = 0,
        rotationX = 0,
        zoom,
        target: [x, y, z = 0],
      },
    }) => moveCamera({ turn: rotationOrbit, tilt: rotationX, zoom: zoom - fit, x, y, z }),
    onAfterRender: annotate,
    onHover: showTooltip,
  });
});

export function showPanels(shown) {
  panels = shown;
  feet = [];
  canvas.ariaLabel = `The tissue, coloured by ${panels[0].names.join(", ")}`;
  draw();
}

export function moveCamera(changes) {
  update({ camera: { ...state.camera, ...changes } });
}

// Where the tissue is seen in the last panel, and the site in the middle of that.
export const viewport = () => renderer.getViewports().at(-1);

export function pickMiddle() {
  const { x, y, width, height } = viewport();
  const picked = renderer.pickObject({ x: x + width / 2, y: y + height / 2, radius: 100 });
  if (picked) update({ site: picked.index });
}

export function picture() {
  render(PRINT_RATIO);
  const copy = element("canvas", { width: labels.width, height: labels.height });
  const brush = copy.getContext("2d");
  brush.fillStyle = "white";
  brush.fillRect(0, 0, copy.width, copy.height);
  for (const layer of [canvas, labels]) brush.drawImage(layer, 0, 0, copy.width, copy.height);
  render(true);
  return copy;
}

// At once: WebGL keeps a frame only until the browser has shown it.
function render(useDevicePixels) {
  renderer.setProps({ useDevicePixels });
  renderer.redraw("resolution");
}

// Side by side or one above the other, whichever shows the tissue larger.
function layOut([tissueWidth, tissueHeight]) {
  const options = [panels.length, 1].map((columns) => {
    const cell = {
      width: Math.floor(stage.clientWidth / columns),
      height: Math.floor((stage.clientHeight * columns) / panels.length),
    };
    const width = cell.width - MARGIN.left - MARGIN.right;
    const legends = panels.map((panel) => footOf(pen, panel, width, cell.height));
    const height = Math.floor(cell.height - MARGIN.top - Math.max(...legends.map((foot) => foot.height)));
    const scale = Math.min(width / tissueWidth, (height - 2 * UNDERLINE) / tissueHeight);
    return { columns, cell, legends, width, height, scale };
  });
  return options[0].scale >= options[1].scale ? options[0] : options[1];
}

function draw() {
  if (!panels.length) return;
  const { turn, tilt, zoom, x, y, z, flip } = state.camera;
  const arrangement = arrange(state.mirror, flip);
  const { columns, cell, legends, width, height, scale } = layOut(footprint(arrangement));
  if (!(scale > 0)) return;
  feet = legends;
  fit = Math.log2(scale);
  const View = is3D ? deck.OrbitView : deck.OrthographicView;
  const lens = is3D
    ? { orthographic: true, near: -(2 ** (zoom + 3)), far: 2 ** (zoom + 3) + 2 }
    : { flipY: false };
  const views = panels.map(({ id }, k) => {
    const corner = {
      x: (k % columns) * cell.width + MARGIN.left,
      y: Math.floor(k / columns) * cell.height + MARGIN.top,
    };
    return new View({
      id,
      ...corner,
      width,
      height,
      ...lens,
      controller: { keyboard: false, doubleClickZoom: false },
    });
  });
  const limits = { minZoom: fit + ZOOMS.min, maxZoom: fit + ZOOMS.max };
  renderer.setProps({
    views,
    viewState: { rotationOrbit: turn, rotationX: tilt, zoom: fit + zoom, target: [x, y, z], ...limits },
    layers: panels.flatMap((panel) => layersOf(panel, arrangement.halves)),
  });
}

function annotate() {
  if (!feet.length) return;
  Object.assign(labels, { width: canvas.width, height: canvas.height });
  pen.scale(canvas.width / stage.clientWidth, canvas.height / stage.clientHeight);
  const arrangement = arrange(state.mirror, state.camera.flip);
  const ringed = state.site !== null && visiblePlace(arrangement.halves, viewport());
  byId("site-behind").hidden = Boolean(ringed);
  panels.forEach((panel, k) =>
    drawLabels(pen, panel, feet[k], renderer.getViewports()[k], arrangement, ringed),
  );
  stage.ariaBusy = false;
}

function showTooltip({ index, viewport, x, y }) {
  const panel = panels.find(({ id }) => id === viewport?.id);
  tooltip.hidden = !panel || index < 0 || isTouched;
  if (tooltip.hidden) return;
  tooltip.textContent = [`Site ${tissue.names[index]}`, ...panel.describe(index)].join("\n");
  tooltip.style.left = `${Math.min(x + 14, stage.clientWidth - tooltip.offsetWidth)}px`;
  tooltip.style.top = `${Math.min(y + 14, stage.clientHeight - tooltip.offsetHeight)}px`;
}

// A click is a press that stays in place, however long it lasts; deck.gl's own must end within 250 ms.
let press = null;
canvas.addEventListener("pointerdown", (event) => (press = event.isPrimary && !event.button ? event : null));
canvas.addEventListener("pointermove", ({ x, y }) => {
  if (press && Math.hypot(x - press.x, y - press.y) > STILL) press = null;
});
canvas.addEventListener("pointerup", ({ offsetX: x, offsetY: y }) => {
  if (press) update({ site: renderer.pickObject({ x, y, radius: STILL })?.index ?? null });
  press = null;
});

canvas.addEventListener("pointerover", ({ pointerType }) => (isTouched = pointerType === "touch"));

canvas.addEventListener("webglcontextlost", () => {
  byId("lost").hidden = false;
  byId("save-png").disabled = true;
});
byId("reload").onclick = () => location.reload();

new ResizeObserver(draw).observe(stage);
watch(["camera", "mirror", "site"], () => {
  tooltip.hidden = true;
  draw();
});

// The panels of tissue, which share one camera.

import { paint } from "explorer/colors.js";
import { genes, measured, predicted, tissue } from "explorer/data.js";
import { CAPTION, LEGEND, SLIDE_NAME, drawLabels } from "explorer/labels.js";
import { layersOf } from "explorer/layers.js";
import { readPart } from "explorer/parts.js";
import { ZOOMS, arrange, footprint, is3D } from "explorer/space.js";
import { state, update, watch } from "explorer/state.js";
import { byId, element, rounded } from "explorer/text.js";

const PRINT_RATIO = 3; // pixels of a saved picture, for each of the page
const [stage, canvas, labels, tooltip] = ["stage", "tissue", "labels", "tooltip"].map(byId);
let panels = [];
let fit = 0; // the zoom at which the tissue fills a panel

document.head.append(element("script", {}, await (await readPart("library")).text()));
const renderer = await new Promise((resolve, reject) => {
  const created = new deck.Deck({
    canvas,
    deviceProps: { webgl: { antialias: false } },
    pickingRadius: 4,
    layerFilter: ({ layer, viewport }) => layer.id.startsWith(viewport.id),
    getCursor: ({ isDragging, isHovering }) => (isDragging ? "grabbing" : isHovering ? "pointer" : "grab"),
    onLoad: () => resolve(created),
    onError: (error) => reject(error) ?? reportError(error),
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
    onClick: ({ index }) => update({ site: index < 0 ? null : index }),
  });
});

export function showPanels(shown) {
  const names = shown.map(({ name }) => name);
  const panel = (id, matrix, notes, supported) => {
    const patterns = shown.map((each) => each[id]);
    const note = [...notes, matrix.isNormalized && "log-normalised"].filter(Boolean).join(", ");
    return { id, names, note, patterns, colors: paint(patterns, supported) };
  };
  const hasMeasured = shown.some((each) => each.measured);
  const [{ gene, r }] = shown;
  const notes = [(hasMeasured || genes.reliability) && "predicted"];
  if (shown.length === 1) {
    if (r !== null) notes.push(`r = ${r.toFixed(2)}${genes.isMarker[gene] ? " (mapped on)" : ""}`);
    if (genes.reliability) notes.push(`reliability ${genes.reliability[gene].toFixed(2)}`);
  } else {
    const markers = shown.filter((each) => genes.isMarker[each.gene]).map(({ name }) => name);
    if (markers.length) notes.push(`mapped on ${markers.join(", ")}`);
  }
  panels = [panel("predicted", predicted, notes, tissue.supported)];
  if (hasMeasured) panels.unshift(panel("measured", measured, ["measured"], null));
  canvas.ariaLabel = `The tissue, stained for ${names.join(", ")}`;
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
  const pen = copy.getContext("2d");
  pen.fillStyle = "white";
  pen.fillRect(0, 0, copy.width, copy.height);
  for (const layer of [canvas, labels]) pen.drawImage(layer, 0, 0, copy.width, copy.height);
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
    const width = Math.floor(stage.clientWidth / columns);
    const height = Math.floor((stage.clientHeight * columns) / panels.length) - CAPTION - LEGEND;
    const room = height - (tissue.slideNames.length > 1 ? 2 * SLIDE_NAME : 0);
    return { columns, width, height, scale: Math.min((width - 16) / tissueWidth, room / tissueHeight) };
  });
  return options[0].scale >= options[1].scale ? options[0] : options[1];
}

function draw() {
  const { turn, tilt, zoom, x, y, z, flip } = state.camera;
  const arrangement = arrange(state.mirror, flip);
  const { columns, width, height, scale } = layOut(footprint(arrangement));
  if (!panels.length || !(scale > 0)) return;
  fit = Math.log2(scale);
  const View = is3D ? deck.OrbitView : deck.OrthographicView;
  const lens = is3D
    ? { orthographic: true, near: -(2 ** (zoom + 3)), far: 2 ** (zoom + 3) + 2 }
    : { flipY: false };
  const views = panels.map(({ id }, k) => {
    const corner = {
      x: (k % columns) * width,
      y: Math.floor(k / columns) * (CAPTION + height + LEGEND) + CAPTION,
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
  const pen = Object.assign(labels, { width: canvas.width, height: canvas.height }).getContext("2d");
  pen.scale(canvas.width / stage.clientWidth, canvas.height / stage.clientHeight);
  const arrangement = arrange(state.mirror, state.camera.flip);
  panels.forEach((panel, k) => drawLabels(pen, panel, renderer.getViewports()[k], arrangement));
  if (panels.length) stage.ariaBusy = false;
}

function showTooltip({ index, viewport, x, y }) {
  const panel = panels.find(({ id }) => id === viewport?.id);
  tooltip.hidden = !panel || index < 0;
  if (tooltip.hidden) return;
  const values = panel.patterns.map(
    (pattern, k) =>
      `${panel.names[k]}: ${pattern ? rounded(pattern.values[index], pattern) : "not measured"}`,
  );
  const isUnsupported = panel.id === "predicted" && !tissue.supported[index];
  tooltip.textContent = [
    `Site ${tissue.names[index]}${isUnsupported ? ", almost no cells" : ""}`,
    ...values,
  ].join("\n");
  tooltip.style.left = `${Math.min(x + 14, stage.clientWidth - tooltip.offsetWidth)}px`;
  tooltip.style.top = `${Math.min(y + 14, stage.clientHeight - tooltip.offsetHeight)}px`;
}

new ResizeObserver(draw).observe(stage);
watch(["camera", "mirror", "site"], () => {
  tooltip.hidden = true;
  draw();
});

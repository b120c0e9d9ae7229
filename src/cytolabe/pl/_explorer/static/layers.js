// The deck.gl layers of one panel.

import { nSites, tissue } from "explorer/data.js";
import { BAND, is3D, isLine, position, profileAxis } from "explorer/space.js";

const MOST_JOINED = 200;
const PIE = 0.74; // of a dot's radius: dots overlap, and pies only touch
const THINNEST_SLICE = 0.005;
const ARC_STEPS = 32; // in a whole circle
// Kept, so that deck.gl sees the same data and uploads nothing while the camera moves.
const made = new WeakMap();

export function layersOf(panel, halves) {
  if (made.get(panel)?.halves !== halves) {
    made.set(panel, { halves, recipes: recipesOf(panel, halves) });
  }
  return made.get(panel).recipes.map(([Layer, props], k) => new Layer({ id: `${panel.id}-${k}`, ...props }));
}

function recipesOf(panel, halves) {
  if (isLine) return line(panel, halves[0]);
  if (!panel.pies) return halves.map((half) => dots(half, panel.colors));
  return [dots(halves[0], panel.colors, 0.95 * PIE), slices(halves[0], panel.pies)];
}

const binary = (attributes) => ({ length: nSites, attributes });
const points = (value) => ({ value, size: 3 });
const raised = (half, height) => points(half.map((value, i) => (i % 3 === 1 ? height((i - 1) / 3) : value)));

function dots(half, colors, radiusScale = 1) {
  const data = binary({
    getPosition: points(half),
    getFillColor: { value: colors, size: 4 },
    getRadius: { value: tissue.radii, size: 1 },
  });
  // A soft edge would hide the dots behind it, and leave a halo.
  const look = { billboard: true, antialiasing: !is3D, radiusUnits: "common", radiusMinPixels: 0.8 };
  return [deck.ScatterplotLayer, { data, pickable: true, radiusScale, ...look }];
}

// Clockwise from the top.
function slices(half, { sites, at, colors }) {
  const data = sites.flatMap((site) => {
    const [x, y] = position(half, site);
    const radius = PIE * tissue.radii[site];
    const rim = (turns) => [
      x + radius * Math.sin(2 * Math.PI * turns),
      y + radius * Math.cos(2 * Math.PI * turns),
    ];
    let end = 0;
    return [...at(site)].flatMap((share, k) => {
      end += share;
      if (share < THINNEST_SLICE) return [];
      const steps = Math.ceil(ARC_STEPS * share);
      const arc = Array.from({ length: steps + 1 }, (_, i) => rim(end - (share * i) / steps));
      return { polygon: [[x, y], ...arc], color: colors[k] };
    });
  });
  return [deck.SolidPolygonLayer, { data, getFillColor: ({ color }) => color }];
}

function line({ patterns, hues, colors }, half) {
  const data = binary({
    getSourcePosition: raised(half, () => BAND.bottom),
    getTargetPosition: raised(half, () => BAND.top),
    getColor: { value: colors, size: 4 },
  });
  const band = {
    data,
    pickable: true,
    widthUnits: "common",
    getWidth: 2 * tissue.radii[0],
    widthMinPixels: 1.5,
  };
  const neighbours = pairsAlong(half);
  const { height } = profileAxis(patterns);
  const profiles = patterns.flatMap((pattern, k) => {
    if (!pattern) return [];
    const color = hues[k];
    const getPosition = raised(half, (site) => height(pattern.values[site]));
    const joins = { data: neighbours, getColor: color, getWidth: 1.5 };
    joins.getSourcePosition = ([site]) => position(getPosition.value, site);
    joins.getTargetPosition = ([, next]) => position(getPosition.value, next);
    const look = { radiusUnits: "pixels", getRadius: neighbours.length ? 4 : 2, getFillColor: color };
    return [
      [deck.LineLayer, joins],
      [deck.ScatterplotLayer, { data: binary({ getPosition }), pickable: true, ...look }],
    ];
  });
  return [[deck.LineLayer, band], ...profiles];
}

// Each site with the next along its slide. Many sites make a curve without being joined.
function pairsAlong(half) {
  const order =
    nSites > MOST_JOINED ? [] : [...tissue.slides.keys()].sort((a, b) => half[3 * a] - half[3 * b]);
  return order
    .slice(1)
    .map((next, i) => [order[i], next])
    .filter(([site, next]) => tissue.slides[site] === tissue.slides[next]);
}

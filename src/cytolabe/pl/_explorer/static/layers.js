// The deck.gl layers of one panel.

import { channels, level } from "explorer/colors.js";
import { nSites, tissue } from "explorer/data.js";
import { BAND, PROFILE, is3D, isLine, position } from "explorer/space.js";

const MOST_JOINED = 200;
// Kept, so that deck.gl sees the same data and uploads nothing while the camera moves.
const made = new WeakMap();

export function layersOf(panel, halves) {
  if (made.get(panel)?.halves !== halves) {
    const recipes = isLine ? line(panel, halves[0]) : halves.map((half) => dots(half, panel.colors));
    made.set(panel, { halves, recipes });
  }
  return made.get(panel).recipes.map(([Layer, props], k) => new Layer({ id: `${panel.id}-${k}`, ...props }));
}

const binary = (attributes) => ({ length: nSites, attributes });
const points = (value) => ({ value, size: 3 });
const raised = (half, height) => points(half.map((value, i) => (i % 3 === 1 ? height((i - 1) / 3) : value)));

function dots(half, colors) {
  const data = binary({
    getPosition: points(half),
    getFillColor: { value: colors, size: 4 },
    getRadius: { value: tissue.radii, size: 1 },
  });
  // A soft edge would hide the dots behind it, and leave a halo.
  const look = { billboard: true, antialiasing: !is3D, radiusUnits: "common", radiusMinPixels: 0.8 };
  return [deck.ScatterplotLayer, { data, pickable: true, ...look }];
}

function line({ patterns, colors }, half) {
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
  const profiles = patterns.flatMap((pattern, k) => {
    if (!pattern) return [];
    const color = channels(patterns.length)[k];
    const getPosition = raised(
      half,
      (site) => PROFILE.low + (PROFILE.high - PROFILE.low) * level(pattern, site),
    );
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

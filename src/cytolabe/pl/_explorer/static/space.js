// Where the sites are drawn, and the standard cameras.
// A camera has two angles, a zoom beyond the one that fits, the point looked at, and 1 to flip the x axis.

import { nSites, tissue } from "explorer/data.js";

export const is3D = tissue.dimensions === 3;
export const isLine = tissue.dimensions === 1;
// A line is drawn as a band, below the profiles of its genes.
export const BAND = { bottom: -0.24, top: -0.16 };
export const PROFILE = { low: -0.11, high: 0.2 };

// One axis for all of a line's profiles. It takes in zero, so that a slight fall looks slight.
export function profileAxis(patterns) {
  const ends = patterns
    .filter(Boolean)
    .flatMap(({ values }) =>
      [Math.min, Math.max].map((pick) => values.reduce((end, value) => pick(end, value || 0), 0)),
    );
  const low = Math.min(0, ...ends);
  const high = Math.max(0, ...ends) || (low ? 0 : 1);
  return {
    low,
    high,
    height: (value) => PROFILE.low + ((PROFILE.high - PROFILE.low) * (value - low)) / (high - low),
  };
}

export const ZOOMS = { min: -2, max: 9 };

const camera = (turn, tilt, flip = 0) => ({ turn, tilt, zoom: 0, x: 0, y: 0, z: 0, flip });

// As in `pl.virtual_embryo`, the lateral view shows the side of high y, flipped to put anterior left.
export const VIEWS = is3D
  ? {
      Lateral: camera(180, 0, 1),
      Dorsal: camera(0, 90),
      Ventral: camera(0, -90),
      Anterior: camera(90, 0),
      Posterior: camera(-90, 0),
    }
  : { Fit: camera(0, 0) };

const arrangements = new Map();

// The positions of one or two halves, centred on the origin, and the extent of them all.
export function arrange(mirror, flip) {
  const key = `${mirror} ${flip}`;
  if (!arrangements.has(key)) {
    const halves = [tissue.positions];
    if (mirror && is3D)
      halves.push(halves[0].map((value, i) => (i % 3 === 1 ? 2 * tissue.midline - value : value)));
    const { centre, extent } = bounds(halves);
    const centred = halves.map((half) =>
      half.map((value, i) => (value - centre[i % 3]) * (flip && i % 3 === 0 ? -1 : 1)),
    );
    if (isLine) extent[1] = -2 * BAND.bottom;
    arrangements.set(key, { halves: centred, extent, slides: slideBounds(centred) });
  }
  return arrangements.get(key);
}

// The width and height to make room for. In 3-D they are the same for every standard view.
export function footprint({ extent: [x, y, z] }) {
  const margin = 0.02 + 2 * tissue.radii[0];
  return [(is3D ? Math.max(x, y) : x) + margin, Math.max(y, z) + (isLine ? 0.02 : margin)];
}

export const position = (half, site) => [...half.subarray(3 * site, 3 * site + 3)];

function slideBounds(halves) {
  return tissue.slideNames.map((name, slide) => ({
    name,
    ...bounds(halves, (site) => tissue.slides[site] === slide),
  }));
}

// Of the sites that it `includes`; `ends` are the first and the last along x.
function bounds(halves, includes = () => true) {
  const low = [Infinity, Infinity, Infinity];
  const high = low.map((value) => -value);
  const ends = [];
  for (const half of halves) {
    for (let site = 0; site < nSites; site++) {
      if (!includes(site)) continue;
      if (half[3 * site] < low[0]) ends[0] = site;
      if (half[3 * site] > high[0]) ends[1] = site;
      for (let axis = 0; axis < 3; axis++) {
        low[axis] = Math.min(low[axis], half[3 * site + axis]);
        high[axis] = Math.max(high[axis], half[3 * site + axis]);
      }
    }
  }
  return {
    ends,
    centre: low.map((value, axis) => (value + high[axis]) / 2),
    extent: low.map((value, axis) => high[axis] - value),
  };
}

// A thin stack of sections opens from above, not edge on.
const [, breadth, height] = arrange(false, 0).extent;
export const OPENING_CAMERA = VIEWS.Fit ?? (breadth > 2 * height ? VIEWS.Dorsal : VIEWS.Lateral);

// Arithmetic.

export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

export function dot(first, second) {
  let sum = 0;
  for (let i = 0; i < first.length; i++) sum += first[i] * second[i];
  return sum;
}

// The least of 1, 2, 5, 10, 20... (and of 0.5, 0.2...) that is at least `least`.
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= least);
}

// About `most` round numbers from `low` to `high`, or fewer.
export function ticks(low, high, most) {
  const step = roundStep((high - low) / clamp(most, 2, 8));
  const first = Math.ceil(low / step - 1e-4);
  return Array.from({ length: Math.floor(high / step + 1e-4) - first + 1 }, (_, i) => (first + i) * step);
}

// Over the sites where both have a value.
export function pearson(first, second) {
  const [x, y] = [first, second].map((values) => {
    const known = values.filter((_, site) => !Number.isNaN(first[site] + second[site]));
    const mean = known.reduce((sum, value) => sum + (value - known[0]), 0) / known.length + known[0];
    return known.map((value) => value - mean);
  });
  return dot(x, y) / Math.sqrt(dot(x, x) * dot(y, y)) || 0;
}

// Arithmetic.

export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

export function dot(first, second) {
  let sum = 0;
  for (let i = 0; i < first.length; i++) sum += first[i] * second[i];
  return sum;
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

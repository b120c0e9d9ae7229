// Names and numbers for people to read. Names only ever become text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child || child === ""));
  return node;
}

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const percent = (share) => `${(100 * share).toFixed(Math.abs(share) < 0.1 ? 1 : 0)}%`;

// Without the noise of floating point.
export const brief = (value) => String(+value.toPrecision(7));

// With no more digits than were stored.
export function rounded(value, { step }) {
  if (Number.isNaN(value)) return "missing";
  const decimals = Math.ceil(-Math.log10(2 * step));
  if (decimals > 6) return value ? value.toExponential(1) : "0";
  return (+value.toFixed(Math.max(decimals, 0))).toFixed(Math.max(decimals, 0));
}

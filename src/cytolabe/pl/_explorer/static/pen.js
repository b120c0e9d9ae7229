// Text and lines on a canvas.

export const INK = "#221d33";
const MUTED = "#666273";
const RULE = "#a9a5b3";

export function widthOf(pen, text, font = "12px") {
  pen.font = `${font} system-ui, sans-serif`;
  return pen.measureText(text).width;
}

// Cut to fit `room`, since squeezed letters cannot be read.
export function shortened(pen, text, room, font) {
  if (widthOf(pen, text, font) <= room) return text;
  const letters = [...text].slice(0, room);
  while (letters.length && widthOf(pen, `${letters.join("")}…`, font) > room) letters.pop();
  return `${letters.join("")}…`;
}

// Returns the width that the text took.
export function write(pen, text, x, y, { font, color = MUTED, align = "left", room = Infinity } = {}) {
  const fitted = shortened(pen, text, room, font);
  const width = widthOf(pen, fitted, font);
  Object.assign(pen, { fillStyle: color, textAlign: align, textBaseline: "middle" }).fillText(fitted, x, y);
  return width;
}

export function rule(pen, from, to, { color = RULE, width = 1 } = {}) {
  Object.assign(pen, { strokeStyle: color, lineWidth: width }).beginPath();
  pen.moveTo(...from);
  pen.lineTo(...to);
  pen.stroke();
}

// The deflated parts that the page carries.

export async function readPart(name) {
  const text = document.getElementById(`part-${name}`).textContent;
  const { body } = await fetch(`data:;base64,${text}`);
  return new Response(body.pipeThrough(new DecompressionStream("deflate")));
}

export async function readFloats(name) {
  return new Float32Array(await (await readPart(name)).arrayBuffer());
}

// The reverse of `pack_integers` in packing.py.
export async function readIntegers(name, count) {
  const bytes = new Uint8Array(await (await readPart(name)).arrayBuffer());
  const width = bytes.length / count;
  const values = new (width === 1 ? Int8Array : width === 2 ? Int16Array : Int32Array)(count);
  for (let i = 0; i < count; i++) {
    let code = bytes[i];
    for (let plane = 1; plane < width; plane++) code |= bytes[plane * count + i] << (8 * plane);
    values[i] = (code >>> 1) ^ -(code & 1);
  }
  return values;
}

// Reads what payload.py wrote.

const ARRAYS = {
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  float32: Float32Array,
  float64: Float64Array,
};
const NEWLINE = 10;

async function decompressed(script) {
  const characters = atob(script.textContent);
  const bytes = new Uint8Array(characters.length);
  for (let place = 0; place < bytes.length; place++) bytes[place] = characters.charCodeAt(place);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

async function decoded(script) {
  const bytes = await decompressed(script);
  const end = bytes.indexOf(NEWLINE);
  const planes = bytes.subarray(end + 1);
  const header = new TextDecoder().decode(bytes.subarray(0, end));
  return JSON.parse(header, (_, value) => (value?.dtype ? unshuffled(planes, value) : value));
}

function unshuffled(planes, { dtype, length, offset }) {
  const array = new ARRAYS[dtype](length);
  const bytes = new Uint8Array(array.buffer);
  const width = array.BYTES_PER_ELEMENT;
  for (let plane = 0; plane < width; plane++) {
    const start = offset + plane * length;
    for (let place = 0; place < length; place++) bytes[place * width + plane] = planes[start + place];
  }
  return array;
}

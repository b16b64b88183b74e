// Arbitraries that spoil a valid input a little, since pure noise never gets past the first check.
import fc from "fast-check";

const nested = (depth) => "[".repeat(depth) + "]".repeat(depth);

/** JSON text for what `JSON.stringify` cannot write. */
const raw = { "<deep>": nested(20_000), "<65 deep>": nested(65), "<infinite>": "1e999" };

export const awkwardText = fc.oneof(
  fc.constantFrom("", " ", "\0", "\ud800", "😀", "\n", "*", "%", "'", "\\", "/", "..", "a,b"),
  fc.constantFrom("__proto__", "constructor", "toString", "toJSON", "length", "default"),
  fc.constantFrom("0", "-1", "1e9", "2147483648", "999999999999999", "9".repeat(30), "true"),
  fc.constantFrom("0000-01-01T00:00:00.000Z", "9999-12-31T23:59:59.999Z", "2026-02-30T00:00:00Z"),
  fc.constantFrom("9999-12-31T23:59:59-23:59", "+275760-09-13T00:00:00Z", "2026-01-05"),
  fc.constantFrom(200, 256, 257, 1025, 9000).map((length) => "x".repeat(length)),
  fc.string({ unit: "binary", maxLength: 8 }),
);

const awkwardValue = fc.oneof(
  awkwardText,
  fc.constantFrom(null, true, [], {}, [null], [[]], { toString: 1 }, ...Object.keys(raw)),
  fc.constantFrom(0, 1, -1, 0.5, 2 ** 31, 2 ** 53 - 1, 2 ** 53, 8.64e15, 1e308),
  fc.jsonValue({ maxDepth: 2 }),
);

const place = fc.noBias(fc.nat());

/** Every `[holder, key]` within a value. */
function placesIn(holder) {
  if (typeof holder !== "object" || holder === null) return [];
  return Object.keys(holder).flatMap((key) => [[holder, key], ...placesIn(holder[key])]);
}

const put = (holder, key, value) =>
  Object.defineProperty(holder, key, {
    value,
    enumerable: true,
    writable: true,
    configurable: true,
  });

const valueEdits = {
  replace: (holder, key, { value }) => put(holder, key, structuredClone(value)),
  borrow: (holder, key, { other }) => put(holder, key, structuredClone(other)),
  wrap: (holder, key) => put(holder, key, [holder[key]]),
  remove: (holder, key) => (Array.isArray(holder) ? holder.splice(key, 1) : delete holder[key]),
  add: (holder, key, { value, name }) =>
    Array.isArray(holder)
      ? holder.push(structuredClone(holder[key]))
      : put(holder, name, structuredClone(value)),
};

/** The value with up to three of its parts changed. Write it with `textOf`. */
export function mutatedValue(valid) {
  const edit = fc.record({
    how: fc.constantFrom("replace", "replace", ...Object.keys(valueEdits)),
    at: place,
    from: place,
    value: awkwardValue,
    name: awkwardText,
  });
  return fc.array(edit, { minLength: 1, maxLength: 3 }).map((edits) => {
    const copy = structuredClone(valid);
    for (const { how, at, from, ...parts } of edits) {
      const places = placesIn(copy);
      if (places.length === 0) break;
      const [source, key] = places[from % places.length];
      valueEdits[how](...places[at % places.length], { ...parts, other: source[key] });
    }
    return copy;
  });
}

export const textOf = (value) =>
  JSON.stringify(value).replace(/"(<[\w ]+>)"/g, (whole, name) => raw[name] ?? whole);

const byteEdits = {
  flip: (bytes, at, { bit }) => [
    bytes.map((byte, index) => (index === at ? byte ^ (1 << bit) : byte)),
  ],
  cut: (bytes, at) => [bytes.subarray(0, at)],
  drop: (bytes, at, { span }) => [bytes.subarray(0, at), bytes.subarray(at + span)],
  repeat: (bytes, at, { span }) => [bytes.subarray(0, at + span), bytes.subarray(at)],
  insert: (bytes, at, { text }) => [bytes.subarray(0, at), Buffer.from(text), bytes.subarray(at)],
};

/** The bytes with up to three stretches changed. */
export function mutatedBytes(valid) {
  const edit = fc.record({
    how: fc.constantFrom(...Object.keys(byteEdits)),
    at: place,
    bit: fc.nat(7),
    span: fc.integer({ min: 1, max: 40 }),
    text: awkwardText,
  });
  const apply = (bytes, { how, at, ...parts }) =>
    Buffer.concat(byteEdits[how](bytes, at % (bytes.length + 1), parts));
  return fc
    .array(edit, { minLength: 1, maxLength: 3 })
    .map((edits) => edits.reduce(apply, Buffer.from(valid)));
}

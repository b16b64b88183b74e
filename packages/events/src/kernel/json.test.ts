import { deepStrictEqual } from "node:assert";
import fc from "fast-check";
import { expect, test } from "vitest";
import { canonicalJson, encodeJson, parseFrozen, sameJson, toJson } from "./json.ts";

const isFrozenThroughout = (value) =>
  Object.isFrozen(value) &&
  (typeof value !== "object" || Object.values(value ?? {}).every(isFrozenThroughout));

const refusal = (code, more = {}) => expect.objectContaining({ code, ...more });

test("a copy is frozen, and exactly what its text gives back", () => {
  const property = fc.property(fc.jsonValue({ stringUnit: "binary" }), (given) => {
    const { value, text } = encodeJson(given, "it");
    expect(text).toBe(JSON.stringify(given));
    deepStrictEqual(value, parseFrozen(text));
    expect([value, parseFrozen(text)].every(isFrozenThroughout)).toBe(true);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test("the original is neither frozen nor shared", () => {
  const given = { list: [1] };
  const copy = toJson(given, "it");

  given.list.push(2);

  expect(copy).toEqual({ list: [1] });
});

test("negative zero becomes zero and an undefined property goes, as in JSON", () => {
  deepStrictEqual(toJson({ zero: -0, gone: undefined }, "it"), { zero: 0 });
});

test("a key named __proto__ stays a key", () => {
  const text = '{"__proto__":{"admin":true}}';
  const copy = toJson(JSON.parse(text), "it");

  expect(JSON.stringify(copy)).toEqual(text);
  expect(canonicalJson(copy)).toEqual(text);
  expect(copy.admin).toBeUndefined();
});

test.each([
  ["a bigint", 1n],
  ["NaN", Number.NaN],
  ["Infinity", Number.POSITIVE_INFINITY],
  ["undefined", undefined],
  ["a function", () => {}],
  ["a symbol", Symbol("s")],
  ["an instance of Date", new Date(0)],
  ["an instance of Set", new Set()],
  ["an instance of Uint8Array", new Uint8Array(1)],
  ["an instance of Point", new (class Point {})()],
])("%s is refused with its path", (found, bad) => {
  expect(() => toJson({ a: { "b c": [0, bad] } }, "it")).toThrow(
    refusal("invalid_input", {
      message: expect.stringContaining(`${found} at a["b c"][1]`),
      details: { path: ["a", "b c", 1] },
    }),
  );
});

test("a cycle is refused where it closes, but a value that is only shared is not", () => {
  const shared = { list: [] };
  expect(toJson([shared, shared], "it")).toEqual([{ list: [] }, { list: [] }]);

  shared.list.push(shared);

  expect(() => toJson({ a: shared }, "it")).toThrow("a cycle at a.list[0],");
});

test("size is counted in bytes of text, keys and escapes included", () => {
  const bounds = { bytes: 10, nesting: 2 };

  expect(encodeJson("éééé", "it", bounds).text).toBe('"éééé"');
  for (const value of ["ééééx", "\0\0", { longish: 1 }, [[[]]]]) {
    expect(() => encodeJson(value, "it", bounds)).toThrow(refusal("limit_exceeded"));
  }
});

test("a value that doubles at every level is refused without being walked", () => {
  let value = [];
  for (let level = 0; level < 60; level++) value = [value, value];

  expect(() => toJson(value, "it")).toThrow(refusal("limit_exceeded"));
});

test("parts shared with the previous copy are kept, and new ones are still checked", () => {
  const previous = toJson({ kept: { n: 1 }, changed: [1] }, "it");
  const next = (changed) => toJson({ ...previous, changed }, "it", undefined, previous);

  expect(next([2]).kept).toBe(previous.kept);
  expect(() => next([1n])).toThrow(refusal("invalid_input"));
});

test("the order of keys makes no difference, but that of a list does", () => {
  expect(sameJson({ a: 1, b: { c: 2, d: 3 } }, { b: { d: 3, c: 2 }, a: 1 })).toBe(true);
  expect(sameJson([1, 2], [2, 1])).toBe(false);
  expect(sameJson({ a: null }, {})).toBe(false);
});

import fc from "fast-check";
import { expect, test } from "vitest";
import { matcher } from "./filter.ts";

const event = { realm: "acme", namespace: "team", stream: "item/a", type: "item.closed" };
const fits = (pattern, type) => matcher({ types: [pattern] })({ ...event, type });

test("an event must match every field that is given", () => {
  const { type, ...place } = event;

  expect(matcher({})(event)).toBe(true);
  expect(matcher({ ...place, types: [type] })(event)).toBe(true);
  for (const field of Object.keys(place)) {
    expect(matcher({ ...place, [field]: "" })(event)).toBe(false);
  }
});

test("one of the types is enough, and an empty list matches nothing", () => {
  expect(matcher({ types: ["edge.*", "*.closed"] })(event)).toBe(true);
  expect(matcher({ types: [] })(event)).toBe(false);
});

test("a star stands for any run of characters, and nothing else is special", () => {
  const word = (letters) => fc.string({ unit: fc.constantFrom(...letters), maxLength: 6 });
  const property = fc.property(word("ab.**"), word("aab."), (pattern, type) => {
    const regExp = new RegExp(`^${pattern.replaceAll(".", "\\.").replaceAll("*", ".*")}$`);
    expect(fits(pattern, type)).toBe(regExp.test(type));
  });
  fc.assert(property, {
    seed: 1,
    numRuns: 3000,
    examples: [
      ["a*a", "a"],
      ["*ab*b", "ab"],
    ],
  });
});

test("a pattern of many stars is answered without backtracking", () => {
  expect(fits(`${"a*".repeat(60)}b`, "a".repeat(128))).toBe(false);
});

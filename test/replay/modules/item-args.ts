// Random arguments that name items or fill their fields.
import fc from "fast-check";
import { choice, choose, iso, sometimes, span } from "../tools.ts";
import { allItems, priorities } from "./graph.ts";

/** Few, so that commands keep meeting the same items. The last is never created. */
const ids = ["a", "b", "c", "d", "e", "f", "g", "task-2", "missing"];

export const labels = fc.array(fc.constantFrom("x", "y"), { maxLength: 2 });

const orNull = (arbitrary) => fc.option(arbitrary, { freq: 4 });

export const title = fc.constantFrom(..."ABCDEFGHIJKLMN", " padded ", " ");

export const fields = fc.record({
  priority: sometimes(orNull(fc.constantFrom(...priorities))),
  labels: sometimes(orNull(labels), 2),
  notBefore: sometimes(orNull(span), 8),
  snoozedUntil: sometimes(orNull(span), 8),
  dueAt: sometimes(orNull(span), 4),
  data: sometimes(fc.constantFrom(null, 0, "", { b: [1.5, null], a: { "": "\0😀" } })),
  assignedTo: sometimes(orNull(fc.constantFrom("agent:a", "agent:b")), 8),
  autoClose: sometimes(fc.constantFrom(true, true, true, null), 2),
  retry: sometimes(fc.constantFrom({ maxAttempts: 1 }, { maxAttempts: 2, jitter: 0 }, null), 2),
});

/** The times in `fields` count from the moment at which the command runs. */
export function timed(given, { now }) {
  const times = ["notBefore", "snoozedUntil", "dueAt"].filter((key) => given[key]);
  return { ...given, ...Object.fromEntries(times.map((key) => [key, iso(now + given[key])])) };
}

export function someId(picked, world, suits = () => true) {
  const likely = allItems(world).filter((item) => suits(item, world));
  return choose(
    picked,
    likely.map(({ id }) => id),
    ids,
  );
}

export const newItem = fc.record({
  id: choice,
  title,
  fields,
  blockedBy: sometimes(fc.array(choice, { minLength: 1, maxLength: 2 })),
  parent: sometimes(fc.array(choice, { minLength: 1, maxLength: 2 }), 2),
});

export function newItemInput({ id, title, fields, blockedBy, parent }, world, name = someId) {
  const usable = ids.slice(0, -1);
  const unused = usable.filter((one) => !world.items.has(one));
  const named = (picks) => picks && [...new Set(picks.map((picked) => name(picked, world)))];
  return {
    id: choose(id, unused, usable),
    title,
    ...timed(fields, world),
    blockedBy: named(blockedBy),
    parent: named(parent),
  };
}

export const anyId = ({ index }) => ids[index % ids.length];

// Usage: fuzzer.js ADDRESS SEED RUNS READER|limits…
// Prints what came of each reader's inputs, or of each limit. Its stores are named after ADDRESS.
import assert from "node:assert/strict";
import { writeSync } from "node:fs";
import fc from "fast-check";
import { FoldworkError, openEngine } from "foldwork";
import { spend } from "../support/spending.js";
import { storeAt } from "../support/store-at.js";
import { limits } from "./limits.js";
import { readers } from "./readers.js";

const [address, seed, runs, ...names] = process.argv.slice(2);
const say = (line) => writeSync(1, `${JSON.stringify(line)}\n`);

/** Processor time, which a busy machine does not stretch. */
const mostCpuMs = 2000;
const mostMessageChars = 2000;

let opened = 0;
const open = () =>
  openEngine({
    store: storeAt(address === ":memory:" ? address : `${address}_${opened++}`),
    projections: [spend],
    clock: () => Date.parse("2026-03-01T00:00:00Z"),
  });

/** Gives "worked" or the code of the refusal, and throws at anything else. */
async function outcomeOf(subject, act) {
  const { engine } = subject;
  const head = await engine.head();
  const before = process.cpuUsage();
  let outcome = "worked";
  try {
    await act();
  } catch (error) {
    if (!(error instanceof FoldworkError) || error.code === "storage") throw error;
    assert(error.message.length <= mostMessageChars, "the message repeats a long input");
    // A restore that worked has moved on to a new store, and a later read was refused.
    if (engine === subject.engine) assert.equal(await engine.head(), head, "a refusal wrote");
    outcome = error.code;
  }
  const { user, system } = process.cpuUsage(before);
  assert((user + system) / 1000 < mostCpuMs, `one input took ${(user + system) / 1000} ms`);
  return outcome;
}

async function fuzz(name) {
  const reader = await readers[name](open);
  const outcomes = {};
  const property = fc.asyncProperty(reader.inputs, async (input) => {
    const outcome = await outcomeOf(reader, () => reader.read(input));
    outcomes[outcome] = (outcomes[outcome] ?? 0) + 1;
  });
  await fc.assert(property, { seed: Number(seed), numRuns: Number(runs), endOnFailure: true });
  assert.deepEqual((await reader.engine.verify()).differences, []);
  await reader.engine.close();
  say({ name, outcomes });
}

async function passLimits() {
  const engine = await open();
  for (const [name, act, prepare] of limits) {
    const prepared = await prepare?.(engine);
    say({ name, outcome: await outcomeOf({ engine }, () => act(engine, prepared)).catch(String) });
  }
  await engine.close();
}

for (const name of names) await (name === "limits" ? passLimits() : fuzz(name));

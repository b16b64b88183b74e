// The pieces of work that a fault interrupts, and what must hold after each.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Engine, openEngine } from "foldwork";
import { expect } from "vitest";
import { node } from "../support/processes.ts";
import { plainFold, spend, spending, totalsOf } from "../support/spending.js";
import { storeAt } from "../support/store-at.js";
import { allRows, collect, tempFolder } from "../support/stores.ts";
import { bundled } from "./scripts.ts";

/** Closes it at once, so that the next process has the store to itself. */
export async function withEngine<T>(address, use: (engine: Engine) => Promise<T>) {
  await using engine = await openEngine({ store: storeAt(address), projections: [spend] });
  return await use(engine);
}

/** Call it at the top of a test file. */
export async function victims() {
  const script = await bundled("test/faults/victim.js");
  return (address, work, ...rest) => victimOf(node([script, address, work, ...rest]));
}

function victimOf(running) {
  /** What it has said under this key. */
  const said = (key) => running.lines().flatMap((line) => line[key] ?? []);
  return Object.assign(running, { said });
}

export async function expectSound(engine) {
  expect((await engine.verify()).differences).toEqual([]);
}

/** Every write that was acknowledged is there, and every write that is there is whole. */
export async function expectWholeWrites(engine, acknowledged) {
  await expectSound(engine);
  const logged = plainFold(await collect(engine.events()));
  expect(acknowledged.filter((id) => !(id in logged))).toEqual([]);
  expect(Object.entries(logged).filter(([, cents]) => cents !== 7)).toEqual([]);
  expect(await totalsOf(engine)).toEqual(logged);
  const items = await allRows((page) => engine.items.list(page), { limit: 1000 });
  expect(items.map(({ id }) => id).sort()).toEqual(
    Object.keys(logged)
      .filter((id) => id.startsWith("item"))
      .sort(),
  );
}

/** A chain of items, each blocked by the one before. */
export const planOf = (count) =>
  Array.from({ length: count }, (_, index) => ({
    id: `task-${index}`,
    title: `Task ${index}`,
    blockedBy: index > 0 ? [`task-${index - 1}`] : [],
  }));

function fileOf(text) {
  const path = join(tempFolder(), "input");
  writeFileSync(path, text);
  return path;
}

const writing = (argument) => async () => ({
  argument,
  check: (engine, victim) => expectWholeWrites(engine, victim.said("acknowledged")),
});

/** All of it is there, or none of it is and it was not acknowledged. Doing it again then works. */
async function expectAllOrNothing(engine, victim, again, hashOrHead, whole) {
  await expectSound(engine);
  if ((await engine.head()) === 0) {
    expect(victim.said("resolved")).toEqual([]);
    expect((await engine.items.list()).rows).toEqual([]);
    await again();
  }
  expect((await engine.status())[hashOrHead]).toBe(whole);
}

/** Each gives the victim's `argument`, what to `prepare` in a new store, and a `check`. */
export const works = {
  "first open": writing(""),
  writes: writing(10),

  async import() {
    const plan = planOf(100);
    const head = await withEngine(":memory:", async (engine) => {
      await engine.items.import(plan);
      return engine.head();
    });
    return {
      argument: fileOf(JSON.stringify(plan)),
      check: (engine, victim) =>
        expectAllOrNothing(engine, victim, () => engine.items.import(plan), "head", head),
    };
  },

  async rebuild() {
    const events = spending(1200);
    const totals = plainFold(events.map(({ definition, data }) => ({ ...definition, data })));
    return {
      argument: "",
      async prepare(engine) {
        await engine.items.import(planOf(20));
        await engine.append(events);
      },
      async check(engine) {
        await expectSound(engine);
        expect(await totalsOf(engine)).toEqual(totals);
        await engine.rebuild();
        const { projections } = await engine.status();
        expect(projections.filter(({ rebuilding, lag }) => rebuilding !== null || lag)).toEqual([]);
        expect((await engine.items.counts()).open).toBe(20);
      },
    };
  },

  restore: () =>
    withEngine(":memory:", async (source) => {
      // More than one of a restore's chunks.
      await source.append(spending(1200));
      const argument = fileOf((await collect(source.export())).join(""));
      const { hash } = await source.status();
      const again = (engine) => () => engine.restore([readFileSync(argument)]);
      return {
        argument,
        check: (engine, victim) => expectAllOrNothing(engine, victim, again(engine), "hash", hash),
      };
    }),
};

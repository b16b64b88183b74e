// A rehearsal's report is compared with what really happens when the change is deployed on a copy.
import fc from "fast-check";
import { defineEvent, defineJob, defineProjection, rehearse, remove } from "foldwork";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { range } from "../support/observe.ts";
import { long, sized } from "../support/sizes.ts";
import { allRows, stores } from "../support/stores.ts";

const small = fc.nat(5);
const scenario = fc.record({
  events: fc.array(fc.record({ team: fc.constantFrom("a", "b", "c"), cents: small }), {
    minLength: 1,
    maxLength: 12,
  }),
  steps: fc.array(fc.record({ undo: fc.boolean(), gate: fc.boolean() }), {
    minLength: 1,
    maxLength: 5,
  }),
  /** How many gates each job has passed. */
  jobs: fc.array(small, { minLength: 1, maxLength: 3 }),
  reducer: fc.record({
    change: fc.constantFrom("none", "scale", "skip", "remove", "rekey", "throw"),
    at: small,
    version: fc.constantFrom(1, 2),
  }),
  event: fc.constantFrom("none", "none", "upcast", "renamed", "field", "bound"),
  workflow: fc.record({
    change: fc.constantFrom(
      "none",
      "rename",
      "insert",
      "patch",
      "remove",
      "kind",
      "no undo",
      "throw",
    ),
    at: small,
  }),
});

function eventOf(change) {
  const shape = { team: z.string(), cents: change === "bound" ? z.int().min(1) : z.int() };
  return defineEvent({
    type: "cost.spent",
    schema: z.object(change === "field" ? { ...shape, currency: z.string() } : shape),
    stream: ({ team }) => team,
    ...(change === "upcast" && {
      version: 2,
      upcast: { 1: (old) => ({ ...old, cents: old.cents + 1 }) },
    }),
    ...(change === "renamed" && { type: "cost.booked", formerly: ["cost.spent"] }),
  });
}

/** Each change has a text of its own, as it would in a source file. */
function projectionOf(event, { change, at, version }) {
  const add = (row, { data }) => {
    row.cents += data.cents;
  };
  const handlers = {
    none: { reduce: add },
    scale: {
      reduce: (row, { data }) => {
        row.cents += at * data.cents;
      },
    },
    skip: { key: ({ data }) => (data.cents === at ? undefined : data.team), reduce: add },
    remove: { reduce: (row, one) => (one.data.cents === at ? remove : add(row, one)) },
    rekey: { key: ({ data }) => (data.cents > at ? "large" : data.team), reduce: add },
    throw: { reduce: (row, one) => (one.data.cents === at ? row.no.field : add(row, one)) },
  };
  return defineProjection({ name: "spend", version, initial: () => ({ cents: 0 }) }).on(
    event,
    handlers[change],
  );
}

function flowOf(steps, { change, at }) {
  return defineJob({
    name: "flow",
    async run(_, { step }) {
      for (const [place, { undo, gate }] of steps.entries()) {
        const is = (wanted) => change === wanted && place === at % steps.length;
        if (is("insert") || (is("patch") && step.patched("added")))
          await step.run("added", () => {});
        const options = undo && !is("no undo") ? { undo() {} } : {};
        if (!is("remove"))
          await step[is("kind") ? "transaction" : "run"](
            is("rename") ? "added" : `step ${place}`,
            () => place,
            options,
          );
        if (is("throw")) throw new Error("it cannot read the result");
        if (gate) await step.waitFor(`gate ${place}`, { signalName: "go" });
      }
      await step.waitFor("end");
    },
  });
}

async function drain({ workers }, flow) {
  const worker = workers.jobs({ owner: "w", concurrency: 4 }, [flow]);
  await worker.untilIdle();
  await worker.stop();
}

const rowsOf = async (engine, projection) =>
  new Map(
    (await allRows(engine.projection(projection).list)).map(({ key, row }) => [key, row.cents]),
  );

/** Wakes every job under the new code, then cancels it, and returns the ids by what went wrong. */
async function deployWorkflow(engine, flow, ids) {
  const found = {};
  const note = (kind, id) => {
    found[kind] = [...(found[kind] ?? []), id];
  };
  for (const id of ids) await engine.jobs.signal(id, "nothing");
  await drain(engine, flow);
  const running = [];
  for (const id of ids) {
    const { reason } = await engine.items.get(id);
    if ((await engine.jobs.steps(id)).rows.some(({ name }) => name === "added"))
      note("new_step", id);
    if (reason) note(reason.includes("is recorded as") ? "step_changed" : "workflow_throws", id);
    else running.push(id);
  }
  for (const id of running) await engine.items.close(id, { status: "cancelled" });
  await drain(engine, flow);
  for (const id of running)
    if ((await engine.items.get(id)).status === "blocked") note("undo_lost", id);
  return found;
}

describe.each(stores)("on $name", (store) => {
  test(
    "a rehearsal reports what the deploy then does, and nothing if nothing changed",
    long,
    async () => {
      const seen = new Set();
      const property = fc.asyncProperty(
        scenario,
        async ({ events, steps, jobs, reducer, event, workflow }) => {
          const site = await store.site();
          const [Spent, oldFlow] = [eventOf("none"), flowOf(steps, {})];
          const old = projectionOf(Spent, { change: "none", version: 1 });
          const engine = await site.open({ projections: [old] });
          await engine.append(events.map(Spent.of));
          const ids = jobs.map((_, place) => `job ${place}`);
          for (const [place, id] of ids.entries()) {
            await engine.jobs.enqueue(oldFlow, undefined, { id });
            for (const _ of range(1, jobs[place])) await engine.jobs.signal(id, "go");
          }
          await drain(engine, oldFlow);
          const rehearsed = (projection, flow) =>
            rehearse({
              store: site.store(),
              clock: site.clock,
              projections: [projection],
              jobs: [flow],
            });
          expect(await rehearsed(old, oldFlow)).toMatchObject({
            ok: true,
            projections: [],
            problems: [],
          });

          const [next, flow] = [projectionOf(eventOf(event), reducer), flowOf(steps, workflow)];
          const report = await rehearsed(next, flow);
          const before = await rowsOf(engine, old);
          const copy = await store.site();
          const restored = await copy.open({ projections: [old] });
          await restored.restore(engine.export());
          await rowsOf(restored, old);
          await Promise.all([engine.close(), restored.close()]);

          const errors = [];
          const deployed = await copy.open({
            projections: [next],
            onError: (error, { kind }) => kind === "projection" && errors.push(error.message),
          });
          const after = await rowsOf(deployed, next).catch(
            (error) => void errors.push(error.message),
          );
          // A changed schema alone rebuilds nothing. The next rebuild meets it.
          await deployed.rebuild(["spend"]).catch((error) => errors.push(error.message));
          const halts = errors
            .flatMap(
              (message) => /(?:failed on event|is halted: event) (\d+)/.exec(message)?.[1] ?? [],
            )
            .map(Number);
          const ofRows = report.problems.filter(({ name }) => name !== "flow");
          expect(Math.min(...ofRows.map(({ ids: [first] }) => first))).toBe(Math.min(...halts));
          if (halts.length === 0) {
            const keys = [...new Set([...before.keys(), ...after.keys()])].filter(
              (key) => before.get(key) !== after.get(key),
            );
            const added = keys.filter((key) => !before.has(key)).length;
            const removed = keys.filter((key) => !after.has(key)).length;
            expect(report.projections).toMatchObject(
              keys.length === 0 ? [] : [{ added, removed, changed: keys.length - added - removed }],
            );
            for (const { key, ...sample } of report.projections[0]?.samples ?? []) {
              expect(sample.before?.cents ?? sample.before).toBe(before.get(key));
              expect(sample.after?.cents ?? sample.after).toBe(after.get(key));
            }
          }

          const ofJobs = report.problems.filter(({ name }) => name === "flow");
          expect(Object.fromEntries(ofJobs.map((one) => [one.kind, one.ids.toSorted()]))).toEqual(
            await deployWorkflow(deployed, flow, ids),
          );
          for (const { kind } of report.problems) seen.add(kind);
          await deployed.close();
        },
      );
      await fc.assert(property, {
        seed: 1,
        numRuns: sized({ quick: store.name === "SQLite" ? 40 : 20, full: 600 }),
      });
      expect(seen.size).toBeGreaterThanOrEqual(4);
    },
  );
});

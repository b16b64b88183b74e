// Shorthands for the suites on workers.
import { expect } from "vitest";
import { gate, record } from "./observe.ts";
import { workOn } from "./work.ts";

/** As `workOn`. `wrap` may stand between the worker's engine and the store. */
export async function workersOn(store, plan = {}, wrap = undefined) {
  const work = await workOn(store, plan);
  const host = wrap ? await work.site.open({ store: wrap(work.site.store()) }) : work.engine;
  return {
    ...work,
    host,
    start(handler, options = {}, kind = "items") {
      const worker = host.workers[kind]({ owner: "agent:w", graceMs: 0, ...options }, handler);
      return { worker, errors: record(worker.errors).values };
    },
    /** Waits until the item has these fields. */
    until: (id, fields) => expect.poll(() => work.items.get(id)).toMatchObject(fields),
  };
}

/** A handler that notes each call, and returns when the test calls that one's `finish`. */
export function holding() {
  const calls = [];
  return {
    calls,
    handler(work, context) {
      const { opened, open } = gate();
      calls.push({ work, ...context, finish: open });
      return opened;
    },
    /** Waits until it has been called so many times, and gives the last call. */
    async called(times) {
      await expect.poll(() => calls.length).toBe(times);
      return calls.at(-1);
    },
  };
}

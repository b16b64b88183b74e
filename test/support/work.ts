// Shorthands for the suites on items, edges and transactions.
import { expect } from "vitest";
import { collect } from "./stores.ts";

/** A fresh engine on a new site, with an item for each key of `plan`, made in that order. */
export async function workOn(store, plan = {}, options = {}) {
  const site = await store.site();
  const engine = await site.open(options);
  for (const [id, fields] of Object.entries(plan)) {
    await engine.items.create({ id, title: id, ...fields });
  }
  const { clock } = site;
  return {
    site,
    clock,
    engine,
    items: engine.items,
    edges: engine.edges,
    /** The clock's time, so many milliseconds on. */
    inMs: (ms) => new Date(clock() + ms).toISOString(),
    ready: async (filter?) => idsOf(await engine.items.ready(filter)),
    /** Claims an item, and gives its lease. */
    lease: async (id, claim?) =>
      (await engine.items.claim(id, { owner: "agent:a", ...claim })).lease,
    /** The events that an action appends. */
    async eventsOf(action) {
      const after = await engine.head();
      await action();
      return collect(engine.events({ after }));
    },
    /** Asserts that an action fails with this code and appends nothing, and gives its error. */
    async refused(code, action) {
      const head = await engine.head();
      const outcome = await action().then(
        (value) => ({ accepted: value }),
        (error) => error,
      );
      expect(outcome).toMatchObject({ name: "FoldworkError", code });
      expect(await engine.head()).toBe(head);
      return outcome;
    },
  };
}

export const idsOf = ({ rows }) => rows.map(({ id }) => id);

export const typesOf = (events) => events.map(({ type }) => type);

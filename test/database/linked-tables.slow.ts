import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { drop, levels, linkedTables, put } from "../support/linked-tables.js";
import { noted } from "../support/spending.js";
import { stores } from "../support/stores.ts";

/** The rows that the tables should have. Each change gives events that keep every key at every step. */
class Model {
  rows = levels.map(() => new Map());
  /** The streams of the rows that have been redacted since they were last written. */
  redacted = new Set();

  put(place, id, choice) {
    const parents = place > 0 ? [...this.rows[place - 1].keys()] : [null];
    if (parents.length === 0)
      return [...this.put(place - 1, id, choice), ...this.put(place, id, choice)];
    const parent = parents[choice % parents.length];
    this.rows[place].set(id, parent);
    this.redacted.delete(`${levels[place]}/${id}`);
    return [put(levels[place], id, parent, "secret")];
  }

  /** The row's children move to another row if there is one, and are dropped if not. */
  drop(place, id, choice) {
    this.rows[place].delete(id);
    const how = this.rows[place].size > 0 ? "put" : "drop";
    const children = [...(this.rows[place + 1] ?? [])].filter(([, parent]) => parent === id);
    return [
      ...children.flatMap(([child]) => this[how](place + 1, child, choice)),
      drop(levels[place], id),
    ];
  }

  get contents() {
    return this.rows.map((rows, place) =>
      [...rows]
        .map(([id, parent]) => {
          const note = this.redacted.has(`${levels[place]}/${id}`) ? "redacted" : "secret";
          return [id, parent, note].filter(Boolean).join(" ");
        })
        .sort(),
    );
  }
}

const perLevel = (one) => fc.tuple(one, one, one);
const step = fc.record({
  action: fc.constantFrom(
    "put",
    "put",
    "put",
    "drop",
    "drop",
    "query",
    "rebuild",
    "redact",
    "restart",
  ),
  by: fc.constantFrom("plain", "old", "next"),
  place: fc.nat(2),
  id: fc.constantFrom("a", "b", "c"),
  choice: fc.nat(2),
});
const story = fc.record({
  onDelete: fc.constantFrom("no action", "cascade", "set null"),
  versions: perLevel(fc.constantFrom(1, 2)),
  background: perLevel(fc.constantFrom(false, false, false, true)),
  steps: fc.array(step, { minLength: 15, maxLength: 30 }),
});

describe.each(stores)("typed tables that foreign keys link, on $name", (store) => {
  test("end up right, whichever processes and versions wrote a valid history", {
    timeout: 3_600_000,
  }, async () => {
    const property = fc.asyncProperty(story, async ({ onDelete, versions, background, steps }) => {
      const site = await store.site();
      const engines = { plain: await site.open() };
      const { tables, projection, contents } = await linkedTables(site, onDelete);
      const at = (version) =>
        levels.map((level, place) =>
          projection(level, { version: version(place), background: background[place] }),
        );
      const code = { plain: [], old: at(() => 1), next: at((place) => versions[place]) };
      const errors = [];
      const onError = ({ message }) => errors.push(message);
      async function engineOf(by) {
        engines[by] ??= await site.open({ projections: code[by], onError });
        return engines[by];
      }

      const model = new Model();
      for (const { action, by, place, id, choice } of steps) {
        const engine = await engineOf(by);
        if (action in model) await engine.append(model[action](place, id, choice));
        else if (action === "restart") await engine.close().then(() => delete engines[by]);
        else if (by === "plain") continue;
        else if (action === "query") await engine.projection(code[by][place]).get(id);
        else if (action === "rebuild") await engine.rebuild([levels[place]]);
        else if (model.rows[place].has(id)) {
          const stream = `${levels[place]}/${id}`;
          const { staleTables = [] } = await engine.redact({ streams: [stream], reason: "asked" });
          model.redacted.add(stream);
          const kept = (await contents())[place].some(
            (row) => row.startsWith(id) && row.endsWith("secret"),
          );
          if (kept) expect(staleTables.join()).toContain(levels[place]);
        }
      }

      const next = await engineOf("next");
      await next.append(noted());
      await next.db.select().from(tables.lines);
      expect(await contents()).toEqual(model.contents);
      expect((await next.verify()).differences).toEqual([]);
      expect(errors).toEqual([]);
      for (const engine of Object.values(engines)) await engine.close();
    });
    const numRuns = Number(process.env.FOLDWORK_RUNS ?? 25);
    await fc.assert(property, {
      seed: Number(process.env.FOLDWORK_SEED ?? 1),
      numRuns,
      endOnFailure: true,
    });
  });
});

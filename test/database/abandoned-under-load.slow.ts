// Many callers on two engines, a good part of whom fail or give up at any point of their work. The
// simulation cannot do this, since its time stands still while a server is at work.
import { setTimeout } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { chance } from "../runs/simulation/chance.ts";
import { linkedTables, put } from "../support/linked-tables.js";
import { range } from "../support/observe.ts";
import { commandThat, spend, spendWith, spent, totalsOf } from "../support/spending.js";
import { allItems, stores } from "../support/stores.ts";

const seed = Number(process.env.FOLDWORK_SEED ?? 1);
const patient = 60_000;
const later = spendWith({ name: "later", background: true });

describe.each(stores)("on $name", (store) => {
  test("only the work that succeeds leaves rows, and none fails for another's sake", async () => {
    const site = await store.site();
    await site.open();
    const { projection, contents, tables } = await linkedTables(site, "no action");
    const projections = [projection("customers"), projection("orders"), spend, later];
    const engines = [await site.open({ projections }), await site.open({ projections })];
    const { pick } = chance(seed, "work");
    const kept = { customers: [], lines: [], items: [] };
    const surprises = [];

    const add = (id) =>
      commandThat(async ({ emit, view }) => {
        await emit([put("customers", id), spent(id)]);
        await pick(
          () => {},
          () => setTimeout(2),
          () => view.projection(spend).list({ index: "byCents", limit: 5 }),
          () => view.projection(spend).count(),
          () => view.projection(later).get(id),
          () => view.items.counts(),
        )();
        await emit(put("orders", "shared", pick(id, id, id, "nobody")));
      });

    /** Tries work with some limit, and gives whether it succeeded. */
    function attempt(work) {
      const ms = pick(patient, patient, 1, 1, 2, 4, 20);
      return work({ timeoutMs: ms }).then(
        () => true,
        ({ code, message }) => {
          const isTimeout = code === "aborted" && ms < patient;
          if (!isTimeout && !/foreign key/i.test(message)) surprises.push(message);
          return false;
        },
      );
    }

    async function command(engine, id) {
      if (await attempt((limit) => engine.execute(add(id), {}, limit))) kept.customers.push(id);
    }

    /** Goes on after the commands in it that time out. */
    async function transaction(engine, id) {
      const inner = [];
      const run = async (tx) => {
        await tx.items.create({ id, title: id });
        for (const one of [`${id}-a`, `${id}-b`]) {
          const ended = tx.execute(add(one), {}, { timeoutMs: pick(patient, 1, 2) });
          await ended.then(
            () => inner.push(one),
            () => {},
          );
        }
        await tx.db.insert(tables.lines).values({ id });
      };
      if (!(await attempt((limit) => engine.transaction(run, limit)))) return;
      kept.customers.push(...inner);
      kept.lines.push(id);
      kept.items.push(id);
    }

    await Promise.all(
      range(1, 30).map(async (caller) => {
        for (const turn of range(1, 30)) {
          const work = pick(command, command, command, command, transaction);
          await work(engines[caller % 2], `${caller}-${turn}`);
        }
      }),
    );

    const [customers, , lines] = await contents();
    expect(surprises).toEqual([]);
    expect(kept.customers.length).toBeGreaterThan(50);
    expect(customers.sort()).toEqual(kept.customers.sort());
    expect(lines.sort()).toEqual(kept.lines.sort());
    for (const engine of engines) {
      expect((await allItems(engine)).map(({ id }) => id).sort()).toEqual(kept.items.sort());
      expect(Object.keys(await totalsOf(engine)).sort()).toEqual(kept.customers);
      expect((await engine.verify()).differences).toEqual([]);
    }
  });
});

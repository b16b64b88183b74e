import { describe, expect, test } from "vitest";
import { range, seqsOf } from "../support/observe.ts";
import { Noted, noted, spending, spent } from "../support/spending.js";
import { collect, stores } from "../support/stores.ts";

describe.each(stores)("pulling events on $name", (store) => {
  const open = async () => (await store.site()).open();
  const pull = async (engine, options) => seqsOf(await collect(engine.events(options)));

  test("an event carries its envelope, and knows where its transaction ends", async () => {
    const engine = await open();
    await engine.append([spent("core", 5), noted()], { actor: "agent:a", meta: { trace: 1 } });
    const [first] = await collect(engine.events());
    expect(first).toEqual({
      hash: expect.stringMatching(/^[0-9a-f]{16}$/),
      seq: 1,
      at: "2026-01-01T00:00:00.000Z",
      realm: "default",
      namespace: "default",
      stream: "team/core",
      type: "cost.spent",
      version: 1,
      data: { team: "core", cents: 5 },
      actor: "agent:a",
      meta: { trace: 1 },
      transactionEnd: 2,
    });
  });

  test("a log of several pages, with large events among them, comes whole and in order", async () => {
    const engine = await open();
    const large = noted("é".repeat(450_000));
    await engine.append([...spending(1500), ...Array(20).fill(large), ...spending(600)]);
    const events = await collect(engine.events());
    expect(seqsOf(events)).toEqual(range(1, 2120));
    expect(events[1519].data.value).toHaveLength(450_000);
  });

  test("events and head filter by type, pattern, stream and scope", async () => {
    const engine = await open();
    await engine.append([spent("core"), noted(), spent("web")]);
    await engine.scope({ namespace: "other" }).append(spent("core"));
    await engine.scope({ realm: "acme" }).append(spent("core"));
    for (const [filter, seqs] of [
      [{}, [1, 2, 3]],
      [{ types: [Noted] }, [2]],
      [{ types: ["cost.*"] }, [1, 3]],
      [{ types: ["*.taken", "cost.spent"] }, [1, 2, 3]],
      [{ types: ["cost_*", "COST.*", "cost"] }, []],
      [{ types: [] }, []],
      [{ stream: "team/core" }, [1]],
      [{ stream: "team/core", allNamespaces: true }, [1, 4]],
      [{ stream: "team/core", allRealms: true }, [1, 4, 5]],
    ]) {
      expect(await pull(engine, filter), JSON.stringify(filter)).toEqual(seqs);
      expect(await engine.head(filter), JSON.stringify(filter)).toBe(seqs.at(-1) ?? 0);
    }
  });

  test("a scoped handle cannot read another realm's events", async () => {
    const engine = await open();
    await engine.append(spent("core"));
    const acme = engine.scope({ realm: "acme" });
    expect(await pull(acme, { allNamespaces: true })).toEqual([]);
    await expect(pull(acme, { allRealms: true })).rejects.toMatchObject({ code: "forbidden" });
  });

  test("a reader resumes exactly at 0, head - 1 and head", async () => {
    const engine = await open();
    await engine.append(spending(3));
    expect(await pull(engine, { after: 0 })).toEqual([1, 2, 3]);
    expect(await pull(engine, { after: 2 })).toEqual([3]);
    expect(await pull(engine, { after: 3 })).toEqual([]);
  });

  test("a cursor past the head of a restored store is refused", async () => {
    const [engine, restored] = [await open(), await open()];
    await engine.append(spending(3));
    await restored.restore(engine.export());
    const { seq } = await engine.append(spent("core"));
    const refusal = { code: "invalid_input", details: { after: 4, head: 3 } };
    await expect(pull(restored, { after: seq })).rejects.toMatchObject(refusal);
    await expect(restored.feed({ after: seq }).forEach(() => {})).rejects.toMatchObject(refusal);
  });

  test("a loop that appends as it reads still ends at the head that it began with", async () => {
    const engine = await open();
    await engine.append(spending(2));
    for await (const event of engine.events()) await engine.append(noted(event.seq));
    expect(await engine.head()).toBe(4);
  });

  test("with follow it waits at the head, until its signal aborts", async () => {
    const engine = await open();
    const stop = new AbortController();
    const events = engine.events({ follow: true, signal: stop.signal });
    const first = events.next();
    await engine.append(spent("core"));
    expect((await first).value).toMatchObject({ seq: 1 });
    const second = events.next();
    stop.abort();
    await expect(second).rejects.toMatchObject({ code: "aborted" });
  });

  test("a loop cut short by close does not pass for the end of the log", async () => {
    const engine = await open();
    await engine.append(spending(1001));
    const events = engine.events();
    await events.next();
    await engine.close();
    await expect(collect(events)).rejects.toMatchObject({ code: "closed" });
  });
});

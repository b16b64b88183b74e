import { describe, expect, test } from "vitest";
import { gate, record, seqsOf } from "../support/observe.ts";
import { noted, spend, spending, spent, totalsOf } from "../support/spending.js";
import { collect, exportBody, stores } from "../support/stores.ts";

const awkward = JSON.parse(
  '{"__proto__":1,"123":"\\u0000\\ud800\\u2028 \\"$1%_\\\\ 😀","n":1e21,"line":"a\\nb"}',
);

describe.each(stores)("export and restore on $name", (store) => {
  const empty = async () => (await store.site()).open({ projections: [spend] });

  /** The lines are the header, `count` events, a consumer and the closing line. */
  async function exported(count = 3) {
    const engine = await empty();
    await engine.append(spending(count));
    const consumer = engine.consume({ name: "audit" }, () => {});
    await consumer.waitFor();
    await consumer.stop();
    return { engine, lines: await collect(engine.export()) };
  }

  test.each(stores)("a restore into $name has the same events, hashes and rows", async (target) => {
    const { engine } = await exported();
    await engine.scope({ realm: "acme" }).append(noted(awkward), { actor: "a", meta: awkward });
    await engine.append(noted("x".repeat(1_000_000)), { meta: null });
    await engine.items.create({ id: "a", title: "A" }, { requestId: "make-a" });
    const copy = await (await target.site()).open({ projections: [spend] });
    const report = await copy.restore(engine.export());

    const [was, is] = [await engine.status(), await copy.status()];
    expect(report).toEqual({ head: was.head, hash: was.hash, consumers: 1 });
    expect(is).toMatchObject({ hash: was.hash, consumers: was.consumers });
    expect(is.storeId).not.toBe(was.storeId);
    const all = { allRealms: true };
    expect(await collect(copy.events(all))).toEqual(await collect(engine.events(all)));
    expect(await totalsOf(copy)).toEqual(await totalsOf(engine));
    expect(await copy.request("make-a")).toEqual(await engine.request("make-a"));
    await copy.append(spent("core"));
    expect((await copy.verify()).differences).toEqual([]);
  });

  test("an export holds the log as it stood when it began", async () => {
    const { engine } = await exported();
    const lines = [];
    for await (const line of engine.export()) {
      lines.push(line);
      await engine.append(spent("late"));
    }
    expect(await (await empty()).restore(lines)).toMatchObject({ head: 3 });
  });

  test("an empty log makes the round trip", async () => {
    const report = await (await empty()).restore((await empty()).export());
    expect(report).toEqual({ head: 0, hash: "0".repeat(64), consumers: 0 });
  });

  test("bytes in any pieces, CRLF and a byte-order mark restore alike, and wake feeds", async () => {
    const engine = await empty();
    await engine.append(spent("😀"));
    const text = (await collect(engine.export())).join("").replaceAll("\n", "\r\n");
    const copy = await empty();
    const seen = record(copy.feed());
    await copy.restore([...Buffer.from(`\uFEFF${text}`)].map((byte) => Uint8Array.of(byte)));
    expect(await totalsOf(copy)).toEqual({ "😀": 1 });
    await expect.poll(() => seqsOf(seen.values)).toEqual([1]);
  });

  const edit = (at, from, to) => (lines) => lines.with(at, lines[at].replace(from, to));
  test.each([
    ["cut between lines", (lines) => lines.slice(0, 3), "corrupt", /cut short.*2 of 3 events/],
    [
      "cut inside a line",
      (lines) => [lines[0], lines[1], lines[2].slice(0, 40)],
      "corrupt",
      /line 3.*cut short/,
    ],
    ["without its closing line", (lines) => lines.slice(0, -1), "corrupt", /no closing line/],
    ["without its last event", (lines) => lines.toSpliced(3, 1), "corrupt", /2 of 3 events/],
    ["without a middle event", (lines) => lines.toSpliced(2, 1), "corrupt", /event 3 stands/],
    ["without its consumer", (lines) => lines.toSpliced(4, 1), "corrupt", /checkpoints/],
    ["with edited data", edit(2, '"cents":2', '"cents":3'), "corrupt", /line 3.*its hash/],
    ["with an edited time", edit(1, "2026", "2025"), "corrupt", /event 1 .*its hash/],
    ["with an added field", edit(1, "{", '{"extra":1,'), "corrupt", /extra/],
    ["with an edited checkpoint", edit(4, ":3", ":1"), "corrupt", /checkpoints/],
    ["joined to another", (lines) => [...lines, ...lines], "corrupt", /after the closing line/],
    ["in a newer format", edit(0, '"format":3', '"format":99'), "unsupported_version", /format 99/],
    ["without its header", (lines) => lines.slice(1), "invalid_input", /not an export/],
    ["that is empty", () => "", "invalid_input", /it is empty/],
  ])("an export %s is refused with the cause, and changes nothing", async (_, spoil, code, why) => {
    const { lines } = await exported();
    const copy = await empty();
    await expect(copy.restore(spoil(lines))).rejects.toMatchObject({
      code,
      message: expect.stringMatching(why),
    });
    expect(await copy.status()).toMatchObject({ head: 0, consumers: [] });
    expect(await copy.restore(lines)).toMatchObject({ head: 3 });
  });

  test("a long restore that fails at its end keeps none of what came before", async () => {
    const { lines } = await exported(2500);
    const copy = await empty();
    const progress = [];
    await expect(
      copy.restore(lines.slice(0, -1), { onProgress: ({ done }) => progress.push(done) }),
    ).rejects.toMatchObject({ code: "corrupt" });
    expect(progress).toEqual([1000, 2000]);
    expect(await copy.head()).toBe(0);
  });

  test("a restore whose source has stalled can be aborted, which frees the lock", async () => {
    const { lines } = await exported();
    const [copy, stalled, stop] = [await empty(), gate(), new AbortController()];
    async function* source() {
      yield* lines.slice(0, 2);
      stalled.open();
      await new Promise(() => {});
    }
    const restoring = copy.restore(source(), { signal: stop.signal });
    await stalled.opened;
    stop.abort();
    await expect(restoring).rejects.toMatchObject({ code: "aborted" });
    expect(await copy.append(spent("core"))).toEqual({ seq: 1 });
  });

  test("a store that holds events is not restored into", async () => {
    const { engine, lines } = await exported();
    await expect(engine.restore(lines)).rejects.toMatchObject({ code: "conflict" });
    expect(await exportBody(engine)).toEqual(lines.slice(1));
  });
});

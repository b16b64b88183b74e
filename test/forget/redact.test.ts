import { existsSync } from "node:fs";
import * as foldwork from "foldwork";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { createTables } from "../support/application.js";
import { finished, node } from "../support/processes.ts";
import { Noted, noted } from "../support/spending.js";
import { collect, stores } from "../support/stores.ts";
import { marker, plant } from "./marked.ts";

const { defineEvent, defineProjection, defineRecords } = foldwork;

/** The names of the fields that hold an id, a name that work is routed by, a digest or a time. */
const kept = new Set(
  `id ids itemId scheduleId dispatchId run step steps key keys from to on by child parent family prefix target owner author
  execution sink bucket realm namespace streams only erasing ownItems labels labelsAdded labelsRemoved group requires job
  dedupeKey orderingKey source operation backend instance kind signal names needs dropped dependents cursor command hash
  digest parts sources edges expression timeZone holder at until through before unplanned firedAhead heldUntil parkedUntil
  snoozedUntil notBefore deadline since firedOnce scheduledFor repeat inputDigest versions assignedTo ancestor projections ownRetry`.split(
    /\s+/,
  ),
);
const keptPaths =
  /(At|\.conflicts\.name|^foldwork\.(token_withheld|retention_set\.\w+|consumer_reset\.name)|\.(step|target|resource|resources|waitsFor)\.name|^(run\.started|foldwork\.(token_\w+|job_step_amended))\.name|^request\.recorded\.input|^foldwork\.(forgot|log_sealed\.waiting)\.(reason|actor|live)|\.realms|^foldwork\.job_restated\.(reason|claimedBy))$/;

/** The paths in a JSON Schema at which any text can stand. */
function textPaths(schema, path) {
  if (schema.const !== undefined || schema.enum) return [];
  const parts = [schema.anyOf, schema.oneOf, schema.items, schema.prefixItems]
    .flat()
    .filter(Boolean);
  const fields = Object.entries(schema.properties ?? {});
  if (parts.length + fields.length === 0)
    return [undefined, "string", "object"].includes(schema.type) ? [path] : [];
  return [
    ...parts.flatMap((part) => textPaths(part, path)),
    ...fields.flatMap(([name, part]) => textPaths(part, `${path}.${name}`)),
  ];
}

function markedPaths(value, path) {
  if (!JSON.stringify(value).includes(marker)) return [];
  const parts = typeof value === "object" ? Object.entries(value) : [];
  return [
    path,
    ...parts.flatMap(([name, part]) =>
      markedPaths(part, Array.isArray(value) ? path : `${path}.${name}`),
    ),
  ];
}

/** Everything that the store holds, as text. A SQLite file is read by another process, which leaves this one's locks alone. */
async function contentsOf(site) {
  if (site.schema) {
    const tables = await site.sql(
      `select schemaname || '."' || tablename || '"' as name from pg_tables where schemaname like '${site.schema}%'`,
    );
    return JSON.stringify(
      await Promise.all(tables.map(({ name }) => site.sql(`select * from ${name}`))),
    );
  }
  const files = [site.address, `${site.address}-wal`].filter(existsSync);
  const program =
    "for (const file of process.argv.slice(1)) process.stdout.write(require('fs').readFileSync(file, 'latin1'))";
  return (await finished(node(["-e", program, ...files]))).stdout;
}
const holdsMarker = (text) => text.includes(marker);

const Registered = defineEvent({
  type: "customer.registered",
  version: 2,
  schema: z.object({ id: z.string(), email: z.string() }),
  stream: ({ id }) => `customer/${id}`,
  upcast: { 1: ({ id, mail }) => ({ id, email: mail }) },
  redact: (data) => ({ ...data, email: "" }),
});
const RegisteredOnce = defineEvent({
  type: Registered.type,
  schema: z.object({ id: z.string(), mail: z.string() }),
  stream: Registered.stream,
});
const emails = (options?) =>
  defineProjection({
    name: "emails",
    version: 1,
    initial: () => ({ email: "" }),
    indexes: { byEmail: (row) => [row.email] },
    ...options,
  }).on(Registered, {
    reduce: (row, { data }) => void Object.assign(row, { email: data.email }),
  });

describe.each(stores)("redaction on $name", (store) => {
  test("leaves no trace of a marker in any free field of any built-in event", async () => {
    const site = await store.site();
    const [engine, second] = [await site.open(), await site.open()];
    await plant(engine, site.clock);
    const events = await collect(engine.events());
    const planted = new Set(events.flatMap(({ type, data }) => markedPaths(data, type)));
    const paths = Object.values(foldwork)
      .filter((one) => "upcast" in Object(one))
      .flatMap(({ type, schema }) =>
        textPaths(z.toJSONSchema(schema, { unrepresentable: "any" }), type),
      );
    expect(
      [...new Set(paths)].filter(
        (path) => !planted.has(path) && !kept.has(path.split(".").at(-1)) && !keptPaths.test(path),
      ),
    ).toEqual([]);

    // The second engine has the rows in its cache, a view of the past, and a follower.
    await second.items.reopen("b");
    await second.consumers.remove("sink:copy");
    const past = await second.at({ seq: await second.head() });
    expect((await past.items.get("a")).title).toContain(marker);
    second.feed({ after: await second.head() }).subscribe();
    const { hash, head } = await engine.status();
    expect(holdsMarker(await contentsOf(site))).toBe(true);

    const named = events.filter(
      ({ stream }) => !/^((request|task\/copy|imports)\/|forgetting$)/.test(stream),
    );
    const streams = [...new Set(named.map(({ stream }) => stream))];

    const { live } = await engine.redact({ streams, dryRun: true });
    const report = await engine.redact({ streams, reason: "a leak", cancelLive: true });
    expect(report.live).toEqual(live);
    expect(report.waiting).toBeUndefined();
    expect(holdsMarker(await contentsOf(site))).toBe(false);

    await second.items.close("b");
    const lines = await collect(engine.export());
    const seen = [
      lines,
      await collect(second.events()),
      await past.items.list(),
      await second.items.search(marker),
      await contentsOf(site),
    ];
    expect(seen.map((one) => holdsMarker(JSON.stringify(one)))).toEqual([
      false,
      false,
      false,
      false,
      false,
    ]);
    expect(lines.map((line) => JSON.parse(line)).find(({ seq }) => seq === head).hash).toBe(hash);
    expect((await engine.verify()).differences).toEqual([]);
    await expect(engine.transaction(() => {}, { requestId: "large" })).rejects.toThrow("redacted");
    for (const kind of stores) {
      const copy = await (await kind.site()).open();
      await copy.restore(lines);
      expect(await copy.verify()).toEqual(await engine.verify());
    }
  });

  test("upcasts your events first, and reaches your projections of every version, typed tables and records", async () => {
    const site = await store.site();
    const unaware = await site.open({ projections: [emails({ name: "elsewhere" })] });
    const { totals } = await createTables(site);
    const table = {
      target: totals,
      row: ({ email }, { key }) => ({ id: key, cents: 0, note: email }),
    };
    const people = defineRecords({
      name: "person",
      schema: z.object({ name: z.string() }),
      redact: () => ({ name: "" }),
    });
    await unaware.append(
      ["7", "8"].map((id) => RegisteredOnce.of({ id, mail: id === "7" ? marker : "kept" })),
    );
    const old = await site.open({ projections: [emails()] });
    await old.append(noted());
    const engine = await site.open({
      projections: [emails({ version: 2, table })],
      records: [people],
    });
    await engine.records(people).put("7", { name: marker });
    await Promise.all([unaware.close(), old.close()]);

    const report = await engine.redact({ streams: ["customer/7", "record/person/7"] });
    expect(report.events).toBe(2);
    expect(report.dropped.sort()).toEqual(["elsewhere", "emails"]);
    expect(holdsMarker(await contentsOf(site))).toBe(false);
    expect(
      (await engine.db.select().from(totals).orderBy(totals.id)).map(({ note }) => note),
    ).toEqual(["", "kept"]);
    expect((await engine.records(people).get("7")).data).toEqual({ name: "" });
    expect(await engine.verify()).toMatchObject({ differences: [], unchecked: [] });
    expect((await engine.redact({ seqs: [1] })).events).toBe(0);
  });

  test("refuses what has no redact function, by name and before anything changes", async () => {
    const plain = defineRecords({ name: "plain", schema: z.unknown() });
    const engine = await (await store.site()).open({ records: [plain], events: [Noted] });
    await engine.items.create({ id: "a", title: marker });
    await engine.append(noted());
    await engine.records(plain).put("1", marker);
    await expect(engine.redact({ streams: ["item/a", "notes"] })).rejects.toThrow('"note.taken"');
    await expect(engine.redact({ streams: ["item/a", "record/plain/1"] })).rejects.toThrow(
      'family "plain"',
    );
    await expect(engine.redact({ streams: ["item/typo"] })).rejects.toMatchObject({
      code: "not_found",
    });
    await expect(engine.scope({ realm: "other" }).redact({ seqs: [1] })).rejects.toMatchObject({
      code: "not_found",
    });
    expect((await engine.items.get("a")).title).toBe(marker);
    expect((await engine.status()).forgotten).toBeUndefined();
  });

  test("refuses a replacement that a reducer cannot take, and forgets the rest before it reports one that showed too late", async () => {
    const Careless = defineEvent({ ...Registered, redact: ({ id }) => ({ id }) });
    const lengths = (from) =>
      defineProjection({ name: "lengths", version: 1, initial: () => ({ seen: 0, last: "" }) }).on(
        Careless,
        {
          reduce: (row, { data }) =>
            void Object.assign(row, { last: row.seen++ >= from ? data.email.trim() : "" }),
        },
      );
    const site = await store.site();
    const first = await site.open({ projections: [lengths(0)] });
    await first.append([marker, marker].map((email) => Careless.of({ id: "7", email })));
    await first.transaction(() => marker, { requestId: "copy" });
    await expect(first.redact({ streams: ["customer/7"] })).rejects.toThrow("nothing was changed");
    expect((await first.status()).forgotten).toBeUndefined();
    await first.close();

    const engine = await site.open({ projections: [lengths(1)] });
    await expect(engine.redact({ streams: ["customer/7"] })).rejects.toMatchObject({
      code: "projection_failed",
    });
    expect(holdsMarker(await contentsOf(site))).toBe(false);
  });

  test("by seq reaches what a compaction restated, and names unfinished work", async () => {
    const site = await store.site();
    const engine = await site.open();
    const { mailboxes } = engine;
    await mailboxes.signal("agent:a", { reason: "plain" });
    await mailboxes.complete("agent:a", {
      token: (await mailboxes.claimNext({ owner: "w" })).lease.token,
    });
    await mailboxes.signal("agent:a", { reason: marker });
    const seq = await engine.head();
    await engine.compact({ before: "2100-01-01T00:00:00Z" });
    await engine.jobs.enqueue("mail", marker, { id: "job" });
    expect(
      (await engine.redact({ seqs: [seq], streams: ["item/job"], cancelLive: true })).live,
    ).toEqual(["item/job"]);
    expect(holdsMarker(await contentsOf(site))).toBe(false);
    expect((await engine.verify()).ok).toBe(true);
  });

  test("by seq takes only those events, and a consumer's fault loses its text", async () => {
    const engine = await (await store.site()).open();
    await engine.items.create({ id: "a", title: "Kept" });
    await engine.items.block("a", { reason: marker });
    const failing = engine.consume(
      { name: "c", types: ["item.blocked"], retry: { maxAttempts: 1 } },
      ({ data }) => Promise.reject(new Error(data.reason)),
    );
    await failing.done.catch(() => {});
    await engine.redact({ seqs: [await engine.head()] });
    expect(await engine.items.get("a")).toMatchObject({
      title: "Kept",
      status: "blocked",
      reason: "[redacted]",
    });
    expect((await engine.consumers.list()).rows[0].fault.message).toBe("[redacted]");
  });

  test("a transactional consumer that had read ahead does not write the secret back", async () => {
    const site = await store.site();
    const engine = await site.open();
    await engine.items.create({ id: "a", title: marker });
    const consumer = engine.consume(
      { name: "c", types: ["item.created"], transactional: true, retry: { jitter: 0 } },
      async ({ data }, tx) => {
        if (tx.now.endsWith("00.000Z")) throw new Error("not yet");
        await tx.append(noted(data.title));
      },
    );
    await new Promise((resolve) => consumer.errors.subscribe(resolve));
    await engine.redact({ streams: ["item/a"] });
    site.clock.advance(1000);
    await consumer.waitFor();
    expect(await collect(engine.events({ types: [Noted] }))).toMatchObject([
      { data: { value: "[redacted]" } },
    ]);
  });
});

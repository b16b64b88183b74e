// The central property of forgetting: a store that forgets at random points, beside a twin that never does.
import fc from "fast-check";
import { defineProjection, ItemClosed, ItemCreated } from "foldwork";
import { expect, test } from "vitest";
import { histories, historiesOf, namespaces, told } from "../replay/history.ts";
import { emptyWorld, judgeCall } from "../replay/model.ts";
import { commands, definitions, modules } from "../replay/modules.ts";
import { readRows } from "../replay/run.ts";
import { fixRandomIds } from "../replay/tools.ts";
import { sized } from "../support/sizes.ts";
import { noted } from "../support/spending.js";
import { allItems, allRows, collect, sqliteStore } from "../support/stores.ts";

const seed = Number(process.env.FOLDWORK_SEED ?? 1);
const numRuns = Number(process.env.FOLDWORK_RUNS ?? sized({ quick: 2, full: 60 }));

const forgetting = fc.oneof(
  { weight: 5, arbitrary: fc.constant(undefined) },
  {
    weight: 2,
    arbitrary: fc.record({ agoMs: fc.constantFrom(-1, -1, 0, 1000, 5000), closes: fc.nat(6) }),
  },
  fc.record({ stream: fc.nat(99) }),
);

const free =
  /^(title|description|reasons?|refs?|text|detail|lastError|data|payload|input|output|result|receipt|name)$/;
/** What is left to compare where one side may have been redacted. */
const withoutFree = (value) =>
  JSON.parse(JSON.stringify(value ?? null, (key, part) => (free.test(key) ? undefined : part)));

/** Each list, what names a row in it, and whether that row may be gone. */
const lists = {
  items: [(api) => async () => ({ rows: await allItems(api) }), "id", (row) => row.closedAt],
  ready: [(api) => api.items.ready, "id", () => false],
  bindings: [(api) => api.attention.list, "id", (row) => /stopped|superseded/.test(row.status)],
  mailboxes: [(api) => api.mailboxes.list, "target", () => false],
  tasks: [(api) => api.outbox.list, "key", (row) => row.settledAt],
  schedules: [(api) => api.schedules.list, "id", () => false],
  occurrences: [
    (api) => api.schedules.occurrences,
    "key",
    (row) => !/pending|claimed|dispatching|awaiting/.test(row.phase),
  ],
  runs: [(api) => api.runs.list, "id", (row) => row.closedAt],
};

class Pair {
  /** Ids that no later command may name, since there the two rightly differ. */
  avoided = new Set();
  isRedacted = false;
  reached = new Set();
  /** Every event that has been removed, and the heads at which the two stores were level. */
  removed = [];
  points = [];
  /** Each call that was recorded under a request id. */
  requests = [];

  constructor(store, twin, worlds, clock) {
    Object.assign(this, { store, twin, worlds, clock });
  }

  comparable = (value) => (this.isRedacted ? withoutFree(value) : value);

  /** Tokens and generated ids come from the head. */
  async level() {
    const lead = (await this.store.head()) - (await this.twin.head());
    await (lead > 0 ? this.twin : this.store)
      .scope({ realm: "filler" })
      .append(Array.from({ length: Math.abs(lead) }, () => noted()));
    this.points.push(await this.store.head());
  }

  async call(namespace, { name, args, options }) {
    const world = Object.assign(this.worlds[namespace], { now: this.clock() });
    const input = (commands[name].input ?? ((same) => same))(args, world);
    const text = JSON.stringify([input, options]);
    if ([...this.avoided].some((id) => text.includes(JSON.stringify(id)))) return;
    const after = await this.store.head();
    const outcomeOn = async (engine) => {
      const outcome = await commands[name].run(engine.scope({ namespace }), input, options).then(
        (value) => ({ value }),
        (error) => ({ error, refused: error.code }),
      );
      const events = await collect(engine.events({ after, allRealms: true }));
      return {
        outcome,
        seen: {
          ...outcome,
          error: undefined,
          events: events.map(({ type, data }) => [type, data]),
        },
      };
    };
    const [ours, theirs] = [await outcomeOn(this.store), await outcomeOn(this.twin)];
    judgeCall(world, { name, input, options }, theirs.outcome);
    if (options.requestId && !ours.outcome.refused)
      this.requests.push({ namespace, id: options.requestId });
    if (name.endsWith(".prune")) this.avoided.add(options.requestId ?? "none");
    else
      expect(this.comparable(unsalted(ours.seen)), `${name} ${text}`).toEqual(
        this.comparable(unsalted(theirs.seen)),
      );
    await this.level();
  }

  async forget({ agoMs, stream }) {
    const before = await collect(this.store.events({ allNamespaces: true }));
    if (stream === undefined) {
      const options = { before: new Date(this.clock() - agoMs) };
      const expected = await this.store.compact({ ...options, dryRun: true });
      const report = await this.store.compact(options);
      expect(report).toEqual(expected);
      for (const [kind, count] of Object.entries(report.removed))
        if (count > 0) this.reached.add(kind);
    } else {
      const events = before.filter((event) => /^(item|task|mailbox)\//.test(event.stream));
      const event = events[stream % events.length];
      if (!event) return;
      const scoped = this.store.scope({ namespace: event.namespace });
      const selection = { streams: [event.stream], scrub: false };
      if ((await scoped.redact({ ...selection, dryRun: true })).live.length > 0)
        return expect(scoped.redact(selection)).rejects.toMatchObject({
          code: "illegal_transition",
        });
      await scoped.redact(selection);
      await this.compareRequests(event);
      this.isRedacted = true;
      this.reached.add("redaction");
      this.avoided.add(idIn(event.stream));
    }
    const left = new Set(
      (await collect(this.store.events({ allNamespaces: true }))).map(({ seq }) => seq),
    );
    this.removed.push(...before.filter(({ seq }) => !left.has(seq)));
    for (const { seq, stream, type, data } of before) {
      if (left.has(seq)) continue;
      if (/^(item|task|run|attention|request)\//.test(stream)) this.avoided.add(idIn(stream));
      if (type === "occurrence.closed") this.avoided.add(`${data.scheduleId}/${data.ordinal}`);
      if (data.dispatchId) this.avoided.add(data.dispatchId);
    }
    await this.level();
    expect((await this.store.verify()).differences).toEqual([]);
    await this.compare();
    await this.checkCursors();
    await this.comparePast();
  }

  /** A request has lost its result only if that held something of the redacted stream. Any other replays as in the twin. */
  async compareRequests(redacted) {
    const history = JSON.stringify(
      await collect(
        this.twin.scope({ namespace: redacted.namespace }).events({ stream: redacted.stream }),
      ),
    );
    for (const { namespace, id } of this.requests) {
      if (this.avoided.has(id)) continue;
      const [ours, theirs] = await Promise.all(
        [this.store, this.twin].map((one) => one.scope({ namespace }).request(id)),
      );
      if (!ours?.redacted) {
        expect(withoutFree(unsalted(ours ?? null))).toEqual(withoutFree(unsalted(theirs ?? null)));
        continue;
      }
      this.avoided.add(id);
      const texts = JSON.stringify(theirs.result).match(/(?<=:)"(?:[^"\\]|\\.)+"/g) ?? [];
      expect(namespace).toBe(redacted.namespace);
      expect(
        texts.some((text) => history.includes(text)),
        `request ${id}`,
      ).toBe(true);
    }
  }

  /** A cursor is refused if, and only if, an event that it would have been given is gone. */
  async checkCursors() {
    const streams = (await collect(this.twin.events())).map(({ stream }) => stream);
    const filters = [
      {},
      { types: ["item.*"] },
      { types: ["item.closed", "outbox.*"] },
      { types: ["cost.*"] },
      { stream: streams.at(0) },
      { stream: streams.at(-1) },
    ];
    for (const namespace of namespaces) {
      const scoped = this.store.scope({ namespace });
      for (const after of someOf(this.points).filter(Boolean)) {
        for (const { types, stream } of filters) {
          const isMissed = (event) =>
            event.realm === "default" &&
            event.namespace === namespace &&
            event.seq > after &&
            (stream ?? event.stream) === event.stream &&
            (types?.some((type) => event.type.startsWith(type.replace("*", ""))) ?? true);
          const outcome = await collect(scoped.events({ types, stream, after })).then(
            () => "read",
            ({ code }) => code,
          );
          // Of a stream that has no event up to the cursor, only its kind is remembered.
          const isVague = stream && !((await collect(scoped.events({ stream })))[0]?.seq <= after);
          const what = JSON.stringify({ namespace, after, types, stream });
          if (this.removed.some(isMissed)) expect(outcome, what).toBe("conflict");
          else if (!isVague) expect(outcome, what).toBe("read");
          if (outcome === "conflict") this.reached.add("a refused cursor");
        }
      }
    }
  }

  /** The past is the twin's without what was removed. Only rows that outlived their events may be refused. */
  async comparePast() {
    for (const seq of someOf(this.points)) {
      for (const namespace of namespaces) {
        await using ours = await this.store.scope({ namespace }).at({ seq });
        await using theirs = await this.twin.scope({ namespace }).at({ seq });
        const gone = this.removed.filter((event) => event.namespace === namespace);
        for (const [name, [listOf, key]] of Object.entries(lists)) {
          // What is ready, or paused, depends on the clock, which is that of the last event that is left.
          if (ours.now !== theirs.now && name !== "items") continue;
          const rows = await allRows(listOf(ours)).catch((error) => {
            if (
              error.code !== "conflict" ||
              !/ready|mailboxes|schedules/.test(name) ||
              gone.length === 0
            )
              throw error;
          });
          if (!rows) continue;
          const isGone = (row) =>
            gone.some(
              ({ stream, data }) =>
                idIn(stream) === row[key] || `${data.scheduleId}/${data.ordinal}` === row[key],
            );
          const plain = (some) =>
            this.comparable(unsalted(some.filter((row) => !isGone(row)))).map(
              ({ bindings: _, ...row }) => row,
            );
          expect(plain(rows), `${name} at ${seq}`).toEqual(plain(await allRows(listOf(theirs))));
        }
      }
    }
  }

  async compare() {
    for (const namespace of namespaces) {
      for (const [name, [listOf, key, mayGo]] of Object.entries(lists)) {
        const [ours, theirs] = await Promise.all(
          [this.store, this.twin].map((one) => allRows(listOf(one.scope({ namespace })))),
        );
        const kept = theirs.filter(
          (row) => !mayGo(row) || ours.some((one) => one[key] === row[key]),
        );
        expect(this.comparable(unsalted(ours)), name).toEqual(this.comparable(unsalted(kept)));
      }
    }
  }
}

const idIn = (stream) => stream.slice(stream.indexOf("/") + 1);
const unsalted = (value) =>
  JSON.parse(JSON.stringify(value, (key, part) => (key === "salt" ? undefined : part)));

const closed = defineProjection({ name: "later", version: 1, initial: () => ({ events: 0 }) }).on(
  [ItemCreated, ItemClosed],
  {
    reduce: (row) => void row.events++,
  },
);

/** A few, from all along the list. */
const someOf = (list) => [0.2, 0.6, 0.9].map((share) => list[Math.floor(share * list.length)] ?? 0);

async function runBeside(kind, { steps }, forgettings) {
  const [site, twinSite] = [await kind.site(), await sqliteStore.site()];
  const { clock } = site;
  const worlds = Object.fromEntries(namespaces.map((namespace) => [namespace, emptyWorld()]));
  const pair = new Pair(
    await site.open(definitions),
    await twinSite.open({ ...definitions, clock }),
    worlds,
    clock,
  );
  const restoreRandomIds = fixRandomIds();
  try {
    for (const [
      index,
      { kind, namespace, call, calls = call ? [call] : [], ms },
    ] of steps.entries()) {
      if (kind === "clock") clock.advance(ms);
      // A run that starts after a compaction rightly has other dispatch ids than its twin, so here runs start before the first.
      const isLate = ({ name }) => name === "runs.start" && pair.hasCompacted;
      for (const one of calls) if (!isLate(one)) await pair.call(namespace, one);
      const next = forgettings[index % forgettings.length];
      if (!next || index < steps.length / 3) continue;
      // Items go only when all that they are joined to have finished, which chance seldom brings about.
      for (let index = 0; index < (next.closes ?? 0); index++)
        await pair.call("default", {
          name: "items.close",
          args: { id: { index }, status: "cancelled", force: true },
          options: {},
        });
      await pair.forget(next);
      pair.hasCompacted ||= next.stream === undefined;
    }
    await pair.forget({ agoMs: -100_000 });
  } finally {
    restoreRandomIds();
  }

  const rows = await readRows(pair.store);
  await pair.store.rebuild();
  expect(await readRows(pair.store)).toEqual(rows);
  const copy = await (await sqliteStore.site()).open({
    ...definitions,
    projections: [...definitions.projections, closed],
    clock,
  });
  await copy.restore(pair.store.export());
  expect(await readRows(copy)).toEqual(rows);
  const ids = (await allItems(copy)).map(({ id }) => `item/${id}`);
  expect((await allRows(copy.projection(closed).list)).map(({ key }) => key).sort()).toEqual(
    ids.sort(),
  );
  expect(await copy.verify()).toEqual(await pair.store.verify());
  await Promise.all([pair.store, pair.twin, copy].map((engine) => engine.close()));
  return pair.reached;
}

export function twins(store) {
  const only = (...names) =>
    historiesOf(
      Object.assign(
        {},
        ...modules.filter(({ name }) => names.includes(name)).map((module) => module.commands),
      ),
    );
  test.each([
    ["every module", histories, told, ["items", "redaction", "a refused cursor"]],
    ["items and jobs", only("items", "edges", "jobs", "attention"), [], ["items"]],
    ["mailboxes and the outbox", only("mailboxes", "outbox"), [], ["requests"]],
    ["schedules", only("schedules"), [], ["occurrences"]],
    ["runs", only("runs"), [], ["runs"]],
  ])(
    "after forgetting in a history of %s, what is left answers and behaves as in the twin",
    async (_, drawn, fixed, goals) => {
      const reached = [];
      const everyOther = [undefined, { agoMs: -1 }];
      const property = fc.asyncProperty(
        drawn,
        fc.array(forgetting, { minLength: 7, maxLength: 7 }),
        async (history, forgettings) => {
          reached.push(...(await runBeside(store, history, forgettings)));
        },
      );
      const examples = fixed.map((history) => [history, everyOther]);
      await fc.assert(property, {
        seed,
        numRuns: numRuns + examples.length,
        examples,
        endOnFailure: true,
        includeErrorInReport: true,
      });
      expect(reached).toEqual(expect.arrayContaining(goals));
    },
    (numRuns + told.length) * 60_000,
  );
}

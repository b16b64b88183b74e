// Compiled, never run. Each mistake stands beside the call that is right, so it is refused for the
// reason given and no other.
import {
  defineCommand,
  defineEvent,
  defineJob,
  defineProjection,
  type Engine,
  ItemClosed,
} from "foldwork";
import { given } from "foldwork/testing";
import { z } from "zod";

declare const engine: Engine;

const Spent = defineEvent({
  type: "cost.spent",
  schema: z.object({ team: z.string(), cents: z.number(), tags: z.array(z.string()).default([]) }),
  stream: (data) => data.team,
});
const empty = defineProjection({
  name: "spend",
  version: 1,
  initial: () => ({ team: "", cents: 0, tags: [] as string[] }),
  indexes: {
    byCents: (row) => [row.cents],
    byTeam: { by: (row) => [row.team, row.cents], counted: true },
    byTag: { each: (row) => row.tags.map((tag) => [tag] as const) },
  },
});
const byName = engine.projection(empty.on(Spent, { key: ({ data }) => data.team, reduce() {} }));
const byPair = engine.projection(
  empty.on(Spent, { key: ({ data }) => [data.team, data.cents], reduce() {} }),
);

// Index names

byName.list({ index: "byCents" });
// @ts-expect-error: no such index
byName.list({ index: "byCent" });
byName.count({ index: "byTeam" });
// @ts-expect-error: no such index
byName.count({ index: "byTeams" });
byName.groups({ index: "byTeam" });
// @ts-expect-error: no such index
byName.groups({ index: "byTeams" });

// Keys and the parts of an index

byName.get("core");
// @ts-expect-error: the key is a string
byName.get(["core"]);
byPair.get(["core", 1]);
// @ts-expect-error: the key is a pair
byPair.get("core");
// @ts-expect-error: its second part is a number
byPair.get(["core", "1"]);
byName.list({ index: "byCents", gte: 1 });
// @ts-expect-error: the bound is a number
byName.list({ index: "byCents", gte: "1" });
byName.list({ index: "byTeam", equals: ["core"], lt: 1 });
// @ts-expect-error: the first part is a string
byName.list({ index: "byTeam", equals: [1] });
// @ts-expect-error: the part after the team is a number
byName.list({ index: "byTeam", equals: ["core"], lt: "1" });
// @ts-expect-error: the index has two parts
byName.list({ index: "byTeam", equals: ["core", 1, 2] });
byName.list({ index: "byTag", equals: ["urgent"] });
// @ts-expect-error: a tag is a string
byName.list({ index: "byTag", equals: [1] });
// @ts-expect-error: a number alone is not a key
empty.on(Spent, { key: ({ data }) => data.cents, reduce() {} });

// Payloads

Spent.of({ team: "core", cents: 1 });
// @ts-expect-error: cents is a number
Spent.of({ team: "core", cents: "1" });
// @ts-expect-error: cents is missing
Spent.of({ team: "core" });
// @ts-expect-error: no such field
Spent.of({ team: "core", cents: 1, tag: [] });
// @ts-expect-error: an event is made with `of`
engine.append({ type: "cost.spent", data: { team: "core", cents: 1 } });

empty.on(Spent, {
  reduce(row, { data }) {
    row.tags = data.tags;
    // @ts-expect-error: the event has no such field
    row.cents = data.dollars;
    // @ts-expect-error: the row's field is a number
    row.cents = data.team;
  },
});
// @ts-expect-error: a reducer changes its row, and does not return a new one
empty.on(Spent, { reduce: (row) => ({ ...row, cents: 1 }) });

for await (const event of engine.events({ types: [Spent, ItemClosed] })) {
  if (event.type === "cost.spent") event.data.cents satisfies number;
  // @ts-expect-error: only one of the two types has it
  event.data.cents;
}

// Commands and rows

const spend = defineCommand({ name: "spend", input: Spent.schema, run: (_, { cents }) => cents });
(await engine.execute(spend, { team: "core", cents: 1 })) satisfies number;
// @ts-expect-error: cents is a number
engine.execute(spend, { team: "core", cents: "1" });
// @ts-expect-error: cents is missing
given([]).when(spend, { team: "core" });

const row = await byName.get("core");
// @ts-expect-error: there may be no row
row.cents;
if (row) {
  row.cents satisfies number;
  // @ts-expect-error: rows are frozen
  row.cents = 1;
  // @ts-expect-error: at every depth
  row.tags.push("urgent");
}

// Jobs
const resize = defineJob({
  name: "resize",
  input: z.object({ url: z.string(), width: z.number().default(100) }),
  async run({ url, width }, { defer }) {
    // @ts-expect-error: the width is a number
    width satisfies string;
    return url ? { bytes: width } : defer(1000);
  },
});
const counted = defineJob({
  name: "counted",
  output: z.string().transform(Number),
  run: () => "1",
});
// @ts-expect-error: it returns what its output does not take
defineJob({ name: "counted", output: z.string(), run: () => 1 });
engine.workers.jobs({ owner: "host:1" }, [resize, counted]);
engine.jobs.enqueue(resize, { url: "a" }, { group: "team:core" });
// @ts-expect-error: the url is a string
engine.jobs.enqueue(resize, { url: 1 });
// @ts-expect-error: the input is missing
engine.jobs.enqueue(resize);
engine.jobs.enqueue(counted);
engine.jobs.enqueueMany(resize, [{ input: { url: "a" }, group: "team:web" }]);
// @ts-expect-error: the url is missing
engine.jobs.enqueueMany(resize, [{ input: {} }]);
// @ts-expect-error: only its handler completes a job
engine.jobs.enqueue(resize, { url: "a" }, { autoClose: true });
(await engine.jobs.result(resize, "id")).bytes satisfies number;
// @ts-expect-error: it has no such field
(await engine.jobs.result(resize, "id")).size;
(await engine.jobs.result(counted, "id")) satisfies number;
// @ts-expect-error: its output makes it a number
(await engine.jobs.result(counted, "id")) satisfies string;

// Steps
defineJob({
  name: "flow",
  async run(_, { step }) {
    const made = await step.run("a", () => ({ at: new Date(), size: 1 }), {
      undo: (made) => made?.size.toFixed(),
    });
    // @ts-expect-error: a step that timed out has no result
    await step.run("held", () => ({ size: 1 }), { undo: ({ size }) => size });
    const won = await step.race({
      soon: () => 1,
      late: async (step) => step.run("b", () => "text"),
    });
    if (won.name === "late") won.value satisfies string;
    // @ts-expect-error: another branch may have won
    won.value satisfies number;
    made.at satisfies string;
    // @ts-expect-error: a date comes back as its JSON
    made.at.getTime();
    // @ts-expect-error: what it recovers is the step's result
    await step.run("b", () => 1, { effect: "mutating", recover: () => "1" });
    (await step.waitFor("c", { schema: z.number() })) satisfies number;
    // @ts-expect-error: it may time out
    (await step.waitFor("d", { schema: z.number(), timeoutMs: 1 })) satisfies number;
    (await step.call("e", resize, { url: "a" })).bytes satisfies number;
    // @ts-expect-error: the url is a string
    await step.call("f", resize, { url: 1 });
  },
});

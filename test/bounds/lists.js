// Usage: node --max-old-space-size=256 lists.js ADDRESS
// Sends each list of each operation at the size of a full body, and prints a line for each answer.
import { defineCommand, defineJob, defineRecords, openEngine } from "foldwork";
import { createHandler } from "foldwork/http";
import { z } from "zod";
import { offeredBy, valueFor, variantsOf } from "../support/inputs.js";
import { spend } from "../support/spending.js";
import { storeAt } from "../support/store-at.js";

const bodyBytes = 4 * 1024 * 1024 - 4096;
const people = z.array(z.object({ name: z.string(), email: z.email(), age: z.int() }));
const mail = defineJob({ name: "mail", input: people, run() {} });
const invite = defineCommand({ name: "invite", input: z.object({ people }), run: () => null });

const engine = await openEngine({
  store: storeAt(process.argv[2]),
  projections: [spend],
  records: [defineRecords({ name: "notes", schema: people })],
});
const handler = createHandler({
  engine,
  authorize: ({ headers }) => ({
    name: "op",
    role: "admin",
    realm: headers.get("realm") ?? "default",
  }),
  expose: { commands: [invite], jobs: [mail], projections: ["spend"] },
});

/** The least that fits a schema. `n` makes its names differ from another's. */
const least = (schema, n) =>
  valueFor(schema, {
    one: (list) => list[0],
    has: () => false,
    leaf: (name, { type, format }) =>
      format === "date-time"
        ? "2030-01-01T00:00:00Z"
        : type === "integer"
          ? 1
          : type === "boolean"
            ? false
            : name === "job"
              ? "plain"
              : name === "target"
                ? "agent:a"
                : n.toString(36),
  });

/** Each list in a schema: its path, its entries' schema, and what puts a list's text in its place. A place for any JSON counts too. */
function* listsIn(schema, path = "", wrap = (text) => text) {
  for (const own of variantsOf(schema)) {
    if (
      own.type === "array" ||
      (own.type === undefined && !own.enum && own.const === undefined && !own.not)
    )
      yield { path, entry: own.items ?? {}, wrap };
    if (own.items) yield* listsIn(own.items, `${path}[]`, (text) => wrap(`[${text}]`));
    for (const [name, part] of Object.entries(own.properties ?? {})) {
      const others = JSON.stringify({ ...least(own, 0), [name]: "HERE" });
      yield* listsIn(part, `${path}.${name}`, (text) => wrap(others.replace('"HERE"', () => text)));
    }
  }
}

/** A list of as many entries as fit in a body, or in `most`. */
function filled(entryOf, most = Number.POSITIVE_INFINITY) {
  const entries = [];
  for (let bytes = 0; entries.length < most; ) {
    const entry = entryOf(entries.length);
    bytes += entry.length + 1;
    if (bytes > bodyBytes) break;
    entries.push(entry);
  }
  return `[${entries}]`;
}

const numbers = filled(() => "0");
/** Just within the limit on a body's objects. */
const objects = filled(() => "{}", 399_000);
let calls = 0;

async function send(what, path, body) {
  const headers = { authorization: "Bearer x", realm: `r${calls++}`, "idempotency-key": "k" };
  const began = performance.now();
  const answer = await handler(
    new Request(`http://127.0.0.1/${path}`, { method: "POST", body, headers }),
  );
  for await (const _ of answer.body);
  console.log(
    JSON.stringify({ what, status: answer.status, ms: Math.round(performance.now() - began) }),
  );
}

const seen = new Set();
for (const { name, input } of await offeredBy(handler, "x")) {
  for (const { path, entry, wrap } of listsIn(input)) {
    const [what, route] = [name + path, `operations/${name}`];
    await send(`${what} of numbers`, route, wrap(numbers));
    // Many operations share a field's schema, and the other fillings take long to make.
    const shape = `${path.split(".").at(-1)} ${JSON.stringify(entry)}`;
    if (seen.has(shape)) continue;
    seen.add(shape);
    await send(`${what} of objects`, route, wrap(objects));
    const valid = (n) => JSON.stringify(least(entry, n));
    await send(`${what} of valid entries`, route, wrap(filled(valid)));
    if (entry.type === "object")
      await send(`${what} of 10,000 valid entries`, route, wrap(filled(valid, 9999)));
  }
}
await send("a job's input", "operations/jobs.enqueue", `{"job":"mail","input":${objects}}`);
await send(
  "a job's input within the limit",
  "operations/jobs.enqueue",
  `{"job":"mail","input":${filled(() => "{}", 49_000)}}`,
);
await send("a body of objects", "operations/items.list", `{"status":${filled(() => "{}")}}`);
await send("a transaction", "transaction", `{"operations":${objects}}`);
await Promise.all(
  Array.from({ length: 16 }, () =>
    send("many at once", "operations/items.list", `{"status":${objects}}`),
  ),
);

// The library has no body to bound a list.
const zeros = new Array(2_000_000).fill(0);
const inLibrary = {
  list: () => engine.items.list({ status: zeros }),
  createMany: () => engine.items.createMany(zeros.slice(0, 100_000)),
  import: () => engine.items.import(zeros.slice(0, 1_000_000)),
  settled: () => engine.outbox.settled(zeros),
  redact: () => engine.redact({ streams: zeros }),
  rebuild: () => engine.rebuild(zeros),
  compact: () => engine.compact({ before: new Date(), only: zeros }),
  events: () => engine.events({ types: zeros }).next(),
};
for (const [what, call] of Object.entries(inLibrary))
  console.log(
    JSON.stringify({
      what,
      status: await call().then(
        () => 200,
        ({ code }) => (/invalid_input|limit_exceeded/.test(code) ? 400 : 500),
      ),
    }),
  );
await engine.close();

// Each tenant's data carries a marker. Random operations from the whole catalogue run as store-wide
// and as scoped callers, and no marker may show in anything that another tenant can read.
import {
  defineCommand,
  defineProjection,
  defineRecords,
  Forgot,
  ItemCreated,
  RequestRecorded,
} from "foldwork";
import { createHandler } from "foldwork/http";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { chance } from "../runs/simulation/chance.ts";
import { furnish } from "../support/http.ts";
import { offeredBy, valueFor } from "../support/inputs.js";
import { range } from "../support/observe.ts";
import { sized } from "../support/sizes.ts";
import { collect, stores } from "../support/stores.ts";

/** The realm `default` is the root engine's own, and two tenants share a realm. */
const tenants = [
  { realm: "default", namespace: "default", marker: "MARKONE" },
  { realm: "acme", namespace: "default", marker: "MARKTWO" },
  { realm: "acme", namespace: "web", marker: "MARKTHREE" },
];

/** Copies whatever it folds, so it shows any event that is put in a tenant's scope. */
const copies = defineProjection({ name: "copies", version: 1, initial: () => ({ text: "" }) }).on(
  [ItemCreated, RequestRecorded, Forgot],
  {
    key: ({ seq }) => [seq],
    reduce: (row, event) => void Object.assign(row, { text: JSON.stringify(event).slice(0, 5000) }),
  },
);
const definitions = {
  projections: [copies],
  records: [defineRecords({ name: "notes", schema: z.unknown(), redact: () => null })],
};
const survey = defineCommand({
  name: "survey",
  input: z.strictObject({ allRealms: z.boolean().optional() }),
  run: async ({ view }, reach) =>
    (await view.items.list(reach)).rows.map(({ title }) => title).join(),
});

const shared =
  /^(id|ids|key|from|to|parent|blockedBy|under|itemId|bindingId|needs|sink|step|dispatchId|scheduleId|subject)$/;
const rare =
  /^(expected\w+|after|idPrefix|waitMs|under|parent|blockedBy|labels|skills|requires|group|snoozedUntil|notBefore|retry|cascade|fanOut|needs|startAt|endAt|horizon|backend|instance|kind|names|completion)$/;

async function play(store, seed, succeeded) {
  const site = await store.site();
  const engine = await site.open(definitions);
  const { pick, odds } = chance(seed, "isolation");
  const handler = createHandler({
    engine,
    authorize: ({ headers }) =>
      engine.tokens.verify(headers.get("authorization").slice("Bearer ".length)),
    expose: {
      commands: [survey],
      jobs: ["mail"],
      outbox: ["mail"],
      handlers: ["mail"],
      projections: ["copies"],
    },
    maxRequestsPerSecond: 1e6,
    onError() {},
  });
  const tokenOf = async (name, role, { realm, namespace } = {}) =>
    (await engine.tokens.add(name, { role, realm, namespace })).token;
  const fleet = await tokenOf("fleet", "admin");
  const callers = [];
  for (const [at, tenant] of tenants.entries())
    callers.push({
      ...tenant,
      admin: await tokenOf(`admin:${at}`, "admin", tenant),
      work: await tokenOf(`work:${at}`, "work", tenant),
    });
  const operations = await offeredBy(handler, fleet);
  const send = async (token, path, body?, headers = {}) => {
    const init = {
      method: body ? "POST" : "GET",
      body: body && JSON.stringify(body),
      headers: { authorization: `Bearer ${token}`, ...headers },
    };
    const answer = await handler(new Request(`http://127.0.0.1/${path}`, init));
    return { ok: answer.ok, text: await answer.text() };
  };
  const expectOwn = (tenant, what, text) => {
    for (const { marker } of tenants)
      if (marker !== tenant.marker)
        expect(text, `seed ${seed}: ${tenant.marker} asked ${what}`).not.toContain(marker);
  };

  const held = [];
  const inputFor = ({ name: operation, input }, marker, reach) =>
    valueFor(input, {
      one: (list) => pick(...list),
      has: (name) =>
        /^all[RN]/.test(name)
          ? name === reach
          : odds(rare.test(name) ? 0.03 : 0.4) || name === "id" || name === "timeoutMs",
      leaf(name, { type, format }) {
        if (format === "date-time") return new Date(site.clock() + pick(-1000, 1000)).toISOString();
        if (type === "boolean") return name.startsWith("all") || odds(0.3);
        if (name === "token") return pick(1, ...held.slice(-3));
        if (type === "integer" || type === "number")
          return (/^jobs\.(result|progress)$/.test(operation) && name === "timeoutMs") ||
            name === "waitMs"
            ? 1
            : name.endsWith("Ms")
              ? 60_000
              : pick(1, 2);
        if (type !== "string") return { secret: marker };
        if (/^(job|jobs|backend|handlers)$/.test(name)) return "mail";
        if (name === "target") return "agent:a";
        return shared.test(name)
          ? pick("a", "b", "c")
          : name === "expression"
            ? "* * * * *"
            : marker;
      },
    });

  for (const tenant of tenants) {
    const scoped = engine.scope({ realm: tenant.realm, namespace: tenant.namespace });
    await furnish(scoped, "a", tenant.marker);
    await scoped.jobs.enqueue("mail", tenant.marker, { id: "b" });
  }
  // A store-wide consumer lives in the realm `default`, and its fault quotes another's event.
  const failing = engine.consume(
    { name: "a", allRealms: true, types: [ItemCreated], retry: { maxAttempts: 1 } },
    (event) => {
      if (event.realm !== "default") throw new Error(JSON.stringify(event));
    },
  );
  await failing.done.catch(() => {});

  const points = [];
  for (const step of range(1, 500)) {
    const tenant = pick(...callers);
    const scope = { realm: tenant.realm, namespace: tenant.namespace };
    const operation = pick(
      ...operations.filter(
        ({ name, isQuery }) => !name.startsWith("consumers.re") && (!isQuery || odds(0.2)),
      ),
    );
    const path = `operations/${operation.name}`;
    const key = { "idempotency-key": pick("a", "b", `r${step}`, `r${step}`, `r${step}`) };
    const way = pick("own", "own", "for it", "for it", "store", "realm", "in a transaction");
    let answer;
    if (way === "own") {
      answer = await send(
        pick(tenant.admin, tenant.admin, tenant.work),
        path,
        inputFor(operation, tenant.marker),
        key,
      );
      expectOwn(tenant, path, answer.text);
    } else if (way === "for it") {
      answer = await send(
        fleet,
        `${path}?${new URLSearchParams(scope)}`,
        inputFor(operation, tenant.marker),
        key,
      );
    } else if (way === "in a transaction") {
      const read = async (tx) =>
        (await tx.scope(scope).items.list()).rows.map(({ title }) => title);
      await engine
        .transaction(read, { requestId: pick("a", `t${step}`), meta: tenant.marker })
        .catch(() => {});
      const redaction = {
        streams: [`item/${pick("a", "b", "c")}`],
        reason: tenant.marker,
        actor: tenant.marker,
        scrub: false,
      };
      if (odds(0.1))
        await engine
          .scope(scope)
          .redact(redaction)
          .catch(() => {});
    } else {
      // What the fleet itself writes everywhere belongs to no tenant.
      const wide = pick(
        ...operations.filter(
          ({ input }) => input.properties?.[way === "store" ? "allRealms" : "allNamespaces"],
        ),
      );
      const input = inputFor(wide, "fleet", way === "store" ? "allRealms" : "allNamespaces");
      if (!wide.name.endsWith("Many") || wide.name.includes("claim") || odds(0.1))
        answer = await send(
          fleet,
          `operations/${wide.name}?${way === "store" ? "" : "realm=acme"}`,
          input,
          key,
        );
    }
    if (answer?.ok && way !== "store" && way !== "realm") succeeded.add(operation.name);
    held.push(
      ...[...(answer?.text.matchAll(/"token":(\d+)/g) ?? [])].map(([, token]) => Number(token)),
    );
    if (odds(0.1)) site.clock.advance(30_000);
    if (step % 250 === 0) points.push(await engine.head());
  }

  for (const tenant of callers) {
    const routes = [
      "events?limit=1000",
      "events?last=1000",
      "events?stream=forgetting",
      "events?format=cloudevents&limit=1000",
      "status",
      "metrics",
      "summary",
      "caller",
    ];
    for (const route of routes) expectOwn(tenant, route, (await send(tenant.admin, route)).text);
    for (const at of ["", ...points.map((seq) => `?at=${seq}`)]) {
      for (const operation of operations.filter(({ isQuery }) => isQuery)) {
        const path = `operations/${operation.name}${at}`;
        // The fleet asks first, so that whatever is cached is from its view.
        await send(fleet, path, inputFor(operation, "x", "allRealms"));
        for (const reach of [undefined, undefined, "allNamespaces", "allRealms"])
          expectOwn(
            tenant,
            path,
            (await send(tenant.admin, path, inputFor(operation, tenant.marker, reach))).text,
          );
      }
    }
    const scoped = engine.scope({ realm: tenant.realm, namespace: tenant.namespace });
    const log = JSON.stringify(await collect(scoped.events()));
    expect(log).toContain(tenant.marker);
    expectOwn(tenant, "its log", log);
    expectOwn(
      tenant,
      "a request",
      JSON.stringify([await scoped.request("a"), await scoped.request("b")]),
    );
  }
  expectOwn(
    tenants[0],
    "its export",
    (await collect(engine.scope({ realm: "default" }).export())).join(""),
  );

  await engine.eraseRealm("acme", { scrub: false });
  for await (const line of engine.export())
    expectOwn(tenants[0], `after the erasure for ${line.slice(0, 600)}`, line);
  expect((await engine.verify()).differences).toEqual([]);
  await engine.close();
  return operations.length;
}

describe.each(stores)("on $name", (store) => {
  test("no tenant can read another's marker, whatever anyone has done", async () => {
    const succeeded = new Set();
    let count = 0;
    const first = Number(process.env.FOLDWORK_SEED ?? 1);
    for (const seed of range(first, first + sized({ quick: 4, full: 40 })))
      count = await play(store, seed, succeeded);

    // Refusals alone would show nothing.
    expect(succeeded.size).toBeGreaterThan(count / 2);
  }, 900_000);
});

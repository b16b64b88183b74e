// The operations on the list of workers.

import { field, propertyOf } from "@foldwork/events";
import {
  type Held,
  itemQueue,
  mailboxQueue,
  outboxQueue,
  pageOf,
  type Queue,
  runQueue,
  scheduleQueue,
} from "@foldwork/machines";
import {
  maybeText,
  type Presence,
  type ReachOptions,
  Rows,
  reachOf,
  scopeShape,
  type Takes,
  text,
  titled,
  workerKinds,
  worksIn,
} from "@foldwork/projections";
import { z } from "zod";
import { matcher } from "../log/filter.ts";
import { storeFilter } from "../read/filter.ts";
import { readCurrent } from "../read/reads.ts";
import { factOf } from "../read/roster.ts";
import { writeOutsideLog } from "../write/fence.ts";
import { engineOperation, nothing } from "../write/host.ts";
import { takesSchema, writePresence } from "./heartbeat.ts";

/** A worker or an agent's session, as `workers.list` gives it. */
export interface WorkerStatus extends Presence {
  /** The ids, keys or targets of up to 100 pieces of work that its owner holds. */
  readonly holds: readonly string[];
}

/** The list of workers. */
export interface Roster {
  /** Lists the workers of this scope by owner, with those that have died in the last hour. */
  list(options?: ReachOptions): Promise<{ readonly rows: readonly WorkerStatus[] }>;
  /** Lists a worker of your own, which must call this every 15 s. Foldwork's workers do so themselves. */
  heartbeat(
    id: string,
    worker: Pick<Presence, "kind" | "owner"> & { readonly host?: string } & Takes,
  ): Promise<void>;
  /** Takes a worker of your own off the list. */
  leave(id: string, options: { readonly owner: string }): Promise<void>;
}

const queues: Record<Presence["kind"], Pick<Queue<never, Held>, "held">> = {
  items: itemQueue,
  jobs: itemQueue,
  mcp: itemQueue,
  mailboxes: mailboxQueue,
  outbox: outboxQueue,
  schedules: scheduleQueue,
  runs: runQueue,
};
const maxHolds = 100;

const named = z.strictObject({ id: field.id, owner: field.id.describe("the owner of its leases") });
const kind = z.enum(workerKinds);

export const workerOperations = {
  list: engineOperation({
    name: "workers.list",
    kind: "query",
    right: "read",
    summary: "List the workers and agents' sessions, with what each takes and holds",
    input: z.strictObject(field.reach),
    output: pageOf(
      titled("WorkerStatus", {
        ...scopeShape,
        id: text,
        kind,
        owner: text,
        host: maybeText,
        takes: takesSchema,
        holds: z.array(text).readonly(),
        seenAt: text,
        alive: z.boolean(),
      }),
    ),
    cli: { words: "workers", examples: ["--all-realms"] },
    run: ({ runtime, access }, input) =>
      readCurrent(runtime, async (source) => {
        const isWithin = matcher(storeFilter(access, input));
        const workers = ((await source.workers?.()) ?? []).filter((one) =>
          isWithin({ ...one, stream: "", type: "" }),
        );
        const listed = workers.map((worker) => ({ ...worker, holds: [] as string[] }));
        for (const queue of new Set(workers.map((one) => queues[one.kind]))) {
          for await (const work of queue.held(new Rows(source, access), reachOf(access, input), []))
            for (const worker of listed)
              if (
                queues[worker.kind] === queue &&
                isHeldBy(worker, work) &&
                worker.holds.length < maxHolds
              )
                worker.holds.push(
                  String(
                    propertyOf(work, "key") ?? propertyOf(work, "id") ?? propertyOf(work, "target"),
                  ),
                );
        }
        return { rows: listed.sort((a, b) => a.owner.localeCompare(b.owner, "en")) };
      }),
  }),

  heartbeat: engineOperation({
    name: "workers.heartbeat",
    kind: "command",
    right: "comment",
    outsideLog: true,
    repeatable: true,
    summary: "List a worker of your own as alive, for the next 45 s",
    args: ["id"],
    input: named.extend({
      kind: kind.describe("what sort of work it takes"),
      host: field.id.optional().describe("where it runs"),
      ...takesSchema.shape,
    }),
    output: nothing,
    cli: { words: "worker heartbeat" },
    async run({ runtime, access }, { id, owner, kind, host = null, ...takes }) {
      reachOf(access, takes);
      const { realm, namespace } = access.scope;
      await writePresence(runtime, () => [{ id, owner, kind, host, realm, namespace, takes }]);
      return undefined;
    },
  }),

  leave: engineOperation({
    name: "workers.leave",
    kind: "command",
    right: "comment",
    outsideLog: true,
    repeatable: true,
    summary: "Take a worker of your own off the list",
    args: ["id"],
    input: named,
    output: nothing,
    cli: { words: "worker leave" },
    async run({ runtime, access }, worker) {
      await writeOutsideLog(runtime, (transaction) =>
        transaction.setFact(factOf({ ...access.scope, ...worker }), undefined),
      );
      return undefined;
    },
  }),
};

function isHeldBy(worker: Presence, work: Held): boolean {
  const isJob = propertyOf(work, "job") !== undefined;
  return (
    work.lease.owner === worker.owner && worksIn(worker, work) && isJob === (worker.kind === "jobs")
  );
}

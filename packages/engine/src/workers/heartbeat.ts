// Writes the signs of life of an engine's workers, all in one transaction and with no event.

import { AsyncResource } from "node:async_hooks";
import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { FoldworkError, field, hasCode } from "@foldwork/events";
import { workerKinds } from "@foldwork/projections";
import { z } from "zod";
import { isStoreFailure, withShutdownTimeout } from "../async/outages.ts";
import { unlessAborted } from "../async/signals.ts";
import { forgottenIn } from "../log/forgotten.ts";
import {
  type Announced,
  factOf,
  heartbeatMs,
  isListed,
  parsePresence,
  rosterPrefix,
} from "../read/roster.ts";
import type { Runtime } from "../runtime.ts";
import type { Transaction } from "../store/port.ts";
import { writeOutsideLog } from "../write/fence.ts";
import type { Host } from "../write/host.ts";

/** A worker that ends sooner than this is never written. */
const firstBeatMs = 1000;
const maxInRealm = 10_000;

const names = field.listOf(field.id, 1000).readonly().optional();

export const takesSchema = z.object({
  ...field.reach,
  jobs: names.describe("the jobs that it runs"),
  labels: names.describe("the labels that it asks for"),
  skills: names.describe("what it can do"),
  under: field.id.optional().describe("the item whose descendants it takes"),
  backend: field.id.optional().describe("the backend whose tasks it delivers"),
  instance: field.id.optional().describe("that backend's instance"),
  handlers: names.describe("the handlers of schedules that it has"),
  names: names.describe("the runs that it executes"),
});

/** Describes a worker of this process, from its settings. */
export function presenceOf({ access }: Host, settings: { kind: string; owner: string }): Announced {
  const { realm, namespace } = access.scope;
  const kind = z.enum(workerKinds).parse(settings.kind);
  return {
    id: randomUUID(),
    kind,
    owner: settings.owner,
    host: hostname(),
    realm,
    namespace,
    takes: takesSchema.parse(settings),
  };
}

/** Records that these workers are alive. A new one also clears its realm's list of the long dead. */
export function writePresence(
  runtime: Runtime,
  workersOf: () => Iterable<Announced>,
): Promise<void> {
  return writeOutsideLog(runtime, async (transaction) => {
    const seenAt = runtime.time.of(transaction.state);
    const { erasing } = forgottenIn(transaction.state);
    const cleared = new Set<string>();
    for (const worker of [...workersOf()]) {
      const { realm } = worker;
      if (erasing.includes(realm)) continue;
      if (!cleared.has(realm) && (await transaction.fact(factOf(worker))) === undefined) {
        cleared.add(realm);
        await makeRoom(transaction, realm, seenAt);
      }
      await transaction.setFact(factOf(worker), JSON.stringify({ ...worker, seenAt }));
    }
  });
}

async function makeRoom(transaction: Transaction, realm: string, now: string): Promise<void> {
  const all = await transaction.facts(rosterPrefix(realm));
  const gone = all.filter(({ value }) => !isListed(parsePresence(value), now));
  for (const { name } of gone) await transaction.setFact(name, undefined);
  if (all.length - gone.length >= maxInRealm)
    throw new FoldworkError("limit_exceeded", `a realm may list at most ${maxInRealm} workers`);
}

export class Heartbeat {
  readonly #runtime: Runtime;
  readonly #written = new WeakSet<Announced>();
  #timer: NodeJS.Timeout | undefined;
  #isFirstDue = false;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    runtime.closing.addEventListener("abort", () => clearTimeout(this.#timer));
  }

  /** Lists a worker, and returns the function that takes it off the list. */
  join(worker: Announced): () => Promise<void> {
    const runtime = this.#runtime;
    runtime.workers.add(worker);
    if (!this.#isFirstDue) this.#schedule(firstBeatMs);
    this.#isFirstDue = true;
    let left: Promise<void> | undefined;
    const leave = async (): Promise<void> => {
      runtime.workers.delete(worker);
      if (!this.#written.has(worker)) return;
      const removing = writeOutsideLog(runtime, (transaction) =>
        transaction.setFact(factOf(worker), undefined),
      );
      // If the store cannot be told, the worker will show as dead.
      await withShutdownTimeout((signal) => unlessAborted(removing, signal)).catch(() => {});
    };
    return () => {
      left ??= leave();
      return left;
    };
  }

  /** The timer neither keeps the process alive, nor inherits the async context of a worker's creator. */
  readonly #schedule = AsyncResource.bind((ms: number): void => {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#beat(), ms).unref();
  });

  async #beat(): Promise<void> {
    const runtime = this.#runtime;
    this.#isFirstDue = false;
    if (runtime.workers.size === 0 || runtime.closing.aborted) return;
    this.#schedule(heartbeatMs);
    const running = (): Set<Announced> => {
      for (const worker of runtime.workers) this.#written.add(worker);
      return runtime.workers;
    };
    await writePresence(runtime, running).catch((error: unknown) => {
      if (!isStoreFailure(error) && !hasCode(error, "closed", "maintenance"))
        runtime.report(error, { kind: "worker", name: "heartbeat" });
    });
  }
}

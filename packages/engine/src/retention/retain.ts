// Applies the retention policy in the background. A round is one compaction for each age in the
// policy. A process takes a round by a lease in a fact of the store, so one process at a time does.
// Two at once, as after a stall, would do no harm, since a compaction is safe beside any other.

import { AsyncResource } from "node:async_hooks";
import { hasCode, messageOf, quote, timeAfter } from "@foldwork/events";
import { runLong } from "../admin/long.ts";
import { lastRound, type Round, roundFact } from "../admin/retention-round.ts";
import { newHolder } from "../async/holder.ts";
import { isStoreFailure } from "../async/outages.ts";
import { sleep } from "../async/time.ts";
import { rootAccess } from "../read/scope.ts";
import { isHistoryLost } from "../store/lineage.ts";
import type { StoreSnapshot } from "../store/port.ts";
import { writeOutsideLog } from "../write/fence.ts";
import type { Host } from "../write/host.ts";
import { dropOldReports } from "../write/report-recorder.ts";
import { archiveOfDay } from "./archive.ts";
import { compact } from "./compact.ts";
import { type RetentionPolicy, readPolicy } from "./policy.ts";
import { unitKinds } from "./unit.ts";

const pollMs = 5000;
const leaseMs = 60_000;
/** Rounds are a tenth of the shortest age apart, but at most this. */
const maxPauseMs = 3_600_000;
/** A round that was held back is repeated at least this soon, so that a fix shows. */
const heldPauseMs = 60_000;

type Reasons = NonNullable<Round["held"]>["reasons"];

/** Starts once for an engine. The timer does not keep the process alive. */
export function retainInBackground(given: Host): void {
  const host = { ...given, access: rootAccess };
  const { runtime } = host;
  if (runtime.onPolicy) return;
  let timer: NodeJS.Timeout | undefined;
  let [isBusy, isWanted] = [false, false];
  // The caller may be a handler, whose async context the timer must not inherit.
  const schedule = (ms: number): void => {
    clearTimeout(timer);
    if (!runtime.closing.aborted)
      timer = outside.runInAsyncScope(() => setTimeout(poll, ms).unref());
  };
  async function poll(): Promise<void> {
    isWanted = isBusy;
    if (isBusy) return;
    isBusy = true;
    await runLong(runtime, undefined, (signal) => roundIfDue(host, signal)).catch(
      (error: unknown) => {
        if (!isPassing(error)) runtime.report(error, { kind: "forgetting", name: "retention" });
      },
    );
    isBusy = false;
    schedule(isWanted ? 0 : pollMs);
  }
  runtime.onPolicy = () => schedule(0);
  runtime.closing.addEventListener("abort", () => clearTimeout(timer));
  schedule(pollMs);
}

const outside = new AsyncResource("foldwork");

const isPassing = (error: unknown): boolean =>
  isStoreFailure(error) || isHistoryLost(error) || hasCode(error, "closed", "maintenance");

async function roundIfDue(host: Host, signal: AbortSignal): Promise<void> {
  const { runtime } = host;
  const { connection, time } = runtime;
  const { seq, policy } = await readPolicy(connection, await connection.head());
  if (seq === 0) return;
  const { archive, ...ages } = policy;
  const pauseMs = Math.min(maxPauseMs, ...Object.values(ages).map((ms) => ms / 10));
  const isDue = async (snapshot: StoreSnapshot): Promise<boolean> => {
    const last = await lastRound(snapshot);
    const leftMs = (last?.nextAtMs ?? 0) - Date.parse(time.of(snapshot.state));
    // A time that is further off than any pause was set by a clock that ran ahead.
    return leftMs <= 0 || leftMs > maxPauseMs || (last?.policy !== seq && !last?.holder);
  };
  if (!(await connection.read(isDue))) return;

  const holder = newHolder();
  const save = (
    mayWrite: (snapshot: StoreSnapshot) => Promise<boolean>,
    afterMs: number,
    fields: Partial<Round>,
  ): Promise<string | undefined> =>
    writeOutsideLog(runtime, async (transaction) => {
      if (!(await mayWrite(transaction))) return undefined;
      const now = time.of(transaction.state);
      const { held } = (await lastRound(transaction)) ?? {};
      const round: Round = { policy: seq, nextAtMs: Date.parse(now) + afterMs, held, ...fields };
      await transaction.setFact(roundFact, JSON.stringify(round));
      return now;
    });
  const isOurs = async (snapshot: StoreSnapshot): Promise<boolean> =>
    (await lastRound(snapshot))?.holder === holder;
  const now = await save(isDue, leaseMs, { holder });
  if (now === undefined) return;

  const renewing = setInterval(
    () => save(isOurs, leaseMs, { holder }).catch(() => {}),
    leaseMs / 3,
  ).unref();
  const began = performance.now();
  try {
    const reasons = await applyPolicy(host, policy, now, signal);
    // A long round is followed by a long rest, since each scans the whole log.
    const restMs = Math.min(
      maxPauseMs,
      Math.max(
        reasons.length > 0 ? Math.min(pauseMs, heldPauseMs) : pauseMs,
        performance.now() - began,
      ),
    );
    await save(isOurs, restMs, { held: reasons.length > 0 ? { at: now, reasons } : undefined });
  } catch (error) {
    await save(isOurs, 0, {}).catch(() => {});
    throw error;
  } finally {
    clearInterval(renewing);
  }
}

/** Removes what is due at `now`, and returns what held it back. */
async function applyPolicy(
  host: Host,
  policy: RetentionPolicy,
  now: string,
  signal: AbortSignal,
): Promise<Reasons> {
  const reasons = new Map<string, string>();
  const ages = new Set(unitKinds.flatMap((kind) => policy[kind] ?? []));
  for (const age of [...ages].sort((a, b) => a - b)) {
    // Linked work of two kinds goes together, once it is old enough for both.
    const only = unitKinds.filter((kind) => (policy[kind] ?? Number.POSITIVE_INFINITY) <= age);
    try {
      const archive =
        policy.archive && (await archiveOfDay(host.runtime, policy.archive, now.slice(0, 10)));
      const options = {
        before: timeAfter(now, -age),
        only,
        archive,
        reason: "the retention policy",
        signal,
      };
      const { heldBy, tooLarge } = await compact(host, options);
      for (const { name, realm, checkpoint } of heldBy.slice(0, 20))
        reasons.set(
          name,
          `consumer ${quote(name)} of realm ${quote(realm)} has got no further than seq ${checkpoint}`,
        );
      if (tooLarge > 0)
        reasons.set("size", "some work has too many events to remove in one transaction");
    } catch (error) {
      if (signal.aborted || isPassing(error)) throw signal.reason ?? error;
      reasons.set("error", messageOf(error));
    }
  }
  for (
    let after: string | undefined, isFirst = true;
    policy.telemetry && (isFirst || after);
    isFirst = false
  ) {
    signal.throwIfAborted();
    const before = timeAfter(now, -policy.telemetry);
    after = await writeOutsideLog(host.runtime, (transaction) =>
      dropOldReports(transaction, before, after),
    );
    await sleep(2, signal);
  }
  return [...reasons].map(([subject, message]) => ({ subject, message }));
}

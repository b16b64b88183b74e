import type { Scope } from "@foldwork/events";
import { quote, timeAfter } from "@foldwork/events";
import { hasExpired } from "@foldwork/machines";
import type { Reach } from "@foldwork/projections";
import { agendas, collect, Rows, reachedAt } from "@foldwork/projections";
import { type Fault, storedFault } from "../async/fault.ts";
import { type ConsumerStatus, consumerStatus } from "../feeds/checkpoints.ts";
import { forgottenIn, scrubFact } from "../log/forgotten.ts";
import { isLiveProjection, isSame, liveEntry } from "../projections/registry.ts";
import { orphanedTables } from "../projections/target-writers.ts";
import { storedSource } from "../read/reads.ts";
import { readRoster } from "../read/roster.ts";
import { rootAccess } from "../read/scope.ts";
import { admit, type Runtime } from "../runtime.ts";
import type { StoredConsumer, StoreSnapshot } from "../store/port.ts";
import { problemOfConsumer } from "./problems/of-consumers.ts";
import { problemsOfWork } from "./problems/of-work.ts";
import { type Problem, problem } from "./problems/problem.ts";
import { lastRound } from "./retention-round.ts";

/** The status of one projection's table. */
export interface ProjectionStatus {
  readonly name: string;
  readonly version: number;
  readonly checkpoint: number;
  readonly lag: number;
  /** The error that halted the projection, or `null`. */
  readonly fault: Fault | null;
  /** Whether this engine has the projection's definition. */
  readonly defined: boolean;
  /** The checkpoint of a rebuild that is running or has crashed, or `null` if there is none. */
  readonly rebuilding: number | null;
}

/**
 * A maintenance fence, schedule or consumer that is stuck until a future time, because the clock
 * has stepped back since it was written.
 */
export interface AheadOfClock extends Partial<Scope> {
  /**
   * What is stuck. Fix a fence with `endMaintenance`, a schedule with `schedules.rewind`, and a
   * consumer with `consumers.reset`.
   */
  readonly kind: "maintenance" | "schedule" | "consumer";
  /** The fence's holder, the schedule's id or the consumer's name. */
  readonly id: string;
  readonly until: string;
}

/** The status of a store. */
export interface Status {
  readonly storeId: string;
  readonly format: number;
  /** The store's clock. */
  readonly now: string;
  readonly head: number;
  /** The hash of the last event, which covers the whole log. */
  readonly hash: string;
  readonly sizeBytes: number;
  readonly maintenance: { readonly holder: string; readonly expiresAt: string } | null;
  /** A summary of the redactions, compactions and erasures. Absent until there has been one. */
  readonly forgotten?: {
    /** How many redactions, compactions and erasures there have been. */
    readonly count: number;
    /** The highest `seq` that a compaction has removed. */
    readonly compactedThrough: number;
    /** The realms whose erasure has not ended. */
    readonly erasing: readonly string[];
    /** The projections and typed tables that still need to be rebuilt. */
    readonly stale: readonly string[];
    /**
     * The streams whose redaction is waiting for cancelled work to undo its steps. Absent if there
     * are none.
     */
    readonly waiting?: readonly (Scope & { readonly stream: string })[];
    /** Set while a reader keeps old bytes from being scrubbed out of a SQLite file. */
    readonly scrubPending?: true;
  };
  /** What is stuck because the clock stepped back: the first 100 of each kind. */
  readonly aheadOfClock: readonly AheadOfClock[];
  readonly projections: readonly ProjectionStatus[];
  /** What needs a person, in every realm, newest first. Each check lists up to 100. */
  readonly problems: readonly Problem[];
  /** The consumers of every scope. */
  readonly consumers: readonly ConsumerStatus[];
}

/** `problems` are those within `reach` of `access`. The rest concerns the whole store. */
export async function status(
  runtime: Runtime,
  access = rootAccess,
  reach: Reach = "store",
): Promise<Status> {
  admit(runtime);
  const { connection, projectionRegistry, time } = runtime;
  const sizeBytes = await connection.sizeBytes();
  return connection.read(async (snapshot) => {
    const { head, hash, format, catalog } = snapshot.state;
    const now = time.of(snapshot.state);
    const unbuilt = projectionRegistry.all
      .filter((definition) => !liveEntry(catalog, definition))
      .map(({ name, version }) => ({ name, version, checkpoint: 0, fault: null }));
    const projections = [...catalog.filter(isLiveProjection), ...unbuilt]
      .sort((a, b) => a.name.localeCompare(b.name, "en") || a.version - b.version)
      .map((entry) => ({
        name: entry.name,
        version: entry.version,
        checkpoint: entry.checkpoint,
        lag: head - entry.checkpoint,
        fault: storedFault(entry.fault),
        defined: projectionRegistry.all.some((definition) => isSame(entry, definition)),
        rebuilding:
          catalog.find((other) => other.shadow && isSame(entry, other))?.checkpoint ?? null,
      }));
    const stored = await snapshot.consumers();
    const consumers = stored.map((row) => consumerStatus(row, head, now));
    const { count, compactedThrough, erasing, stale, waiting = [] } = forgottenIn(snapshot.state);
    const { fence } = snapshot.state;
    const maintenance =
      fence && !hasExpired(fence, now)
        ? { holder: fence.holder, expiresAt: fence.expiresAt }
        : null;
    const rest: Omit<Status, "problems"> = {
      storeId: connection.id,
      format,
      now,
      head,
      hash,
      sizeBytes,
      maintenance,
      ...(count > 0 && {
        forgotten: {
          count,
          compactedThrough,
          erasing,
          stale: [
            ...catalog
              .filter(({ id, shadow }) => !shadow && stale.includes(id))
              .map(({ name }) => name),
            ...orphanedTables(snapshot.state),
          ],
          ...(waiting.length > 0 && {
            waiting: waiting.flatMap(({ realm, namespace, live }) =>
              live.map((stream) => ({ realm, namespace, stream })),
            ),
          }),
          ...(snapshot.state.facts[scrubFact] && { scrubPending: true }),
        },
      }),
      aheadOfClock: await aheadOfClock(snapshot, stored, now),
      projections,
      consumers,
    };

    const { realm, namespace } = access.scope;
    const isWithin = (one: Partial<Scope>): boolean =>
      reach === "store" ||
      (one.realm === realm && (reach === "realm" || one.namespace === namespace));
    const rows = new Rows(storedSource(snapshot, now), access);
    const problems = [
      ...(await problemsOfWork({
        rows,
        reach,
        snapshot,
        workers: await readRoster(runtime, snapshot),
      })),
      ...(await Promise.all(
        stored
          .filter(isWithin)
          .map((row) => problemOfConsumer(snapshot, row, now, reach === "store")),
      )),
      ...(await problemsOfStore(snapshot, rest)).filter(isWithin),
    ].filter((one) => one !== undefined);
    return { ...rest, problems: problems.sort((a, b) => Date.parse(b.at) - Date.parse(a.at)) };
  });
}

async function problemsOfStore(
  snapshot: StoreSnapshot,
  { now, projections, aheadOfClock, forgotten }: Omit<Status, "problems">,
): Promise<Problem[]> {
  const { held } = (await lastRound(snapshot)) ?? {};
  return [
    ...projections.flatMap(({ name, fault }) =>
      fault ? problem("projection_faulted", {}, ["projection", name], now, fault.message) : [],
    ),
    ...aheadOfClock.map((one) =>
      problem(
        "clock_ahead",
        one,
        [one.kind === "maintenance" ? "store" : one.kind, one.id],
        now,
        `${one.kind} ${quote(one.id)} is stuck until ${one.until}, since the clock ran ahead`,
      ),
    ),
    ...(forgotten ? orphanedTables(snapshot.state) : []).map((name) =>
      problem(
        "stale_table",
        {},
        ["store", name],
        now,
        `typed table ${quote(name)} may still hold forgotten data`,
      ),
    ),
    ...(forgotten?.scrubPending
      ? [
          problem(
            "scrub_pending",
            {},
            ["store", "store"],
            now,
            "the file still holds the bytes of forgotten data",
          ),
        ]
      : []),
    ...(held?.reasons.map(({ subject, message }) =>
      problem(
        "retention_held",
        {},
        ["store", subject],
        held.at,
        `retention is held back: ${message}`,
      ),
    ) ?? []),
  ];
}

/**
 * The smallest clock step that is reported. A smaller one resolves itself before anyone could act.
 */
const toleranceMs = 60_000;
/**
 * A consumer's lease that has longer than this to run is reported. A lease does not record when it
 * was taken, and few are this long.
 */
const longLeaseMs = 3_600_000;
const maxShown = 100;

async function aheadOfClock(
  snapshot: StoreSnapshot,
  consumers: readonly StoredConsumer[],
  now: string,
): Promise<AheadOfClock[]> {
  const ahead: AheadOfClock[] = [];
  const { fence } = snapshot.state;
  if (
    fence &&
    fence.expiresAt > timeAfter(now, toleranceMs) &&
    (fence.since ?? fence.expiresAt) > now
  ) {
    ahead.push({ kind: "maintenance", id: fence.holder, until: fence.expiresAt });
  }
  // Read the table as stored, since `status` does not catch projections up.
  const rows = new Rows(storedSource(snapshot, now), rootAccess);
  const hits = rows.scan(agendas, {
    index: "reached",
    reach: "store",
    gt: timeAfter(now, toleranceMs),
    faults: [],
  });
  for (const { key: id, realm, namespace, row } of await collect(hits, maxShown)) {
    ahead.push({ kind: "schedule", id, realm, namespace, until: reachedAt(row) });
  }
  const held = consumers.filter(({ expiresAt }) => (expiresAt ?? "") > timeAfter(now, longLeaseMs));
  for (const { name: id, realm, namespace, expiresAt } of held.slice(0, maxShown)) {
    ahead.push({ kind: "consumer", id, realm, namespace, until: expiresAt ?? now });
  }
  return ahead;
}

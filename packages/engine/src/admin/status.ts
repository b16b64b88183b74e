import type { Scope } from "@foldwork/events";
import { defaultScope, timeAfter } from "@foldwork/events";
import { hasRunOut } from "@foldwork/machines";
import { agendas, collect, Rows, reachedAt } from "@foldwork/projections";
import { type Fault, storedFault } from "../async/fault.ts";
import { type ConsumerStatus, consumerStatus } from "../feeds/checkpoints.ts";
import { forgottenIn, scrubFact } from "../log/forgotten.ts";
import { isLiveProjection, isSame, liveEntry } from "../projections/registry.ts";
import { orphanedTables } from "../projections/target-upkeep.ts";
import { emptyTable, sourceOf, sourceWith } from "../read/reads.ts";
import { admit, type Runtime } from "../runtime.ts";
import type { StoredConsumer, StoreSnapshot } from "../store/port.ts";

/** Where a projection's table stands. */
export interface ProjectionStatus {
  readonly name: string;
  readonly version: number;
  readonly checkpoint: number;
  readonly lag: number;
  /** Why it is halted. */
  readonly fault: Fault | null;
  /** Whether this engine has its definition. */
  readonly defined: boolean;
  /** The checkpoint of a rebuild that is under way, or that died. */
  readonly rebuilding: number | null;
}

/** Something that was done by a clock that has since stepped back, and is stuck until that time comes. */
export interface AheadOfClock extends Partial<Scope> {
  /** `endMaintenance` repairs the first, `schedules.rewind` the second and `consumers.reset` the third. */
  readonly kind: "maintenance" | "schedule" | "consumer";
  /** The fence's holder, the schedule's id or the consumer's name. */
  readonly id: string;
  readonly until: string;
}

/** How a store stands. */
export interface Status {
  readonly storeId: string;
  readonly format: number;
  /** The store's clock. */
  readonly now: string;
  readonly head: number;
  /** The hash of the last event, which stands for the whole log. */
  readonly hash: string;
  readonly sizeBytes: number;
  readonly maintenance: { readonly holder: string; readonly expiresAt: string } | null;
  /** Absent until something is forgotten. */
  readonly forgotten?: {
    /** How many redactions, compactions and erasures there have been. */
    readonly count: number;
    /** The highest `seq` that a compaction has removed. */
    readonly compactedThrough: number;
    /** The realms whose erasure has not ended. */
    readonly erasing: readonly string[];
    /** The projections that are yet to be folded again. */
    readonly stale: readonly string[];
    /** The streams whose redaction waits for cancelled work to undo its steps. Absent if none does. */
    readonly waiting?: readonly (Scope & { readonly stream: string })[];
    /** Set while a reader keeps old bytes from being scrubbed out of a SQLite file. */
    readonly scrubPending?: true;
  };
  /** The first 100 of each kind. */
  readonly aheadOfClock: readonly AheadOfClock[];
  readonly projections: readonly ProjectionStatus[];
  /** Those of every scope. */
  readonly consumers: readonly ConsumerStatus[];
}

export async function status(runtime: Runtime): Promise<Status> {
  admit(runtime);
  const { connection, known, time } = runtime;
  const sizeBytes = await connection.sizeBytes();
  return connection.read(async (snapshot) => {
    const { head, hash, format, catalog } = snapshot.state;
    const now = time.of(snapshot.state);
    const unbuilt = known.all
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
        defined: known.all.some((definition) => isSame(entry, definition)),
        rebuilding:
          catalog.find((other) => other.shadow && isSame(entry, other))?.checkpoint ?? null,
      }));
    const stored = await snapshot.consumers();
    const consumers = stored.map((row) => consumerStatus(row, head, now));
    const { count, compactedThrough, erasing, stale, waiting = [] } = forgottenIn(snapshot.state);
    const { fence } = snapshot.state;
    const maintenance =
      fence && !hasRunOut(fence, now) ? { holder: fence.holder, expiresAt: fence.expiresAt } : null;
    return {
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
  });
}

/** Smaller steps of the clock right themselves before anyone could act. */
const toleranceMs = 60_000;
/** A consumer's lease does not say when it was taken, and few are longer than this. */
const longLeaseMs = 3_600_000;
const mostShown = 100;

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
  // The table is read as it stands, since a status catches nothing up.
  const entry = liveEntry(snapshot.state.catalog, agendas);
  const rows = new Rows(sourceWith(entry ? sourceOf(snapshot.table(entry)) : emptyTable), {
    scope: defaultScope,
    root: true,
  });
  const hits = rows.scan(agendas, {
    index: "reached",
    reach: "store",
    gt: timeAfter(now, toleranceMs),
    faults: [],
  });
  for (const { key: id, realm, namespace, row } of await collect(hits, mostShown)) {
    ahead.push({ kind: "schedule", id, realm, namespace, until: reachedAt(row) });
  }
  const held = consumers.filter(({ expiresAt }) => (expiresAt ?? "") > timeAfter(now, longLeaseMs));
  for (const { name: id, realm, namespace, expiresAt } of held.slice(0, mostShown)) {
    ahead.push({ kind: "consumer", id, realm, namespace, until: expiresAt ?? now });
  }
  return ahead;
}

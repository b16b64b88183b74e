// Reads the workers that have given a sign of life. Each is a fact of the store.

import { timeAfter } from "@foldwork/events";
import { digest, type Presence } from "@foldwork/projections";
import type { Runtime } from "../runtime.ts";
import { parseFact } from "../store/facts.ts";
import type { StoreSnapshot } from "../store/port.ts";

export type Announced = Omit<Presence, "seenAt" | "alive">;

/** A worker gives a sign of life this often. */
export const heartbeatMs = 15_000;
/** A worker that has missed two signs of life is dead. */
const deadAfterMs = 3 * heartbeatMs;
/** How long a dead worker stays on the list. */
const listedMs = 3_600_000;

export const rosterPrefix = (realm?: string): string =>
  realm === undefined ? "worker:" : `worker:${digest([realm])}:`;

/** The owner is part of the name, so that no caller can replace another's worker. */
export const factOf = ({
  realm,
  namespace,
  owner,
  id,
}: Omit<Announced, "kind" | "host" | "takes">): string =>
  rosterPrefix(realm) + digest([namespace, owner, id]);

export const parsePresence = (text: string): Omit<Presence, "alive"> => parseFact(text);

export const isListed = ({ seenAt }: Pick<Presence, "seenAt">, now: string): boolean =>
  timeAfter(seenAt, listedMs) > now;

/** This engine's own workers are known to be alive, also before their first sign of life. */
export async function readRoster(runtime: Runtime, snapshot: StoreSnapshot): Promise<Presence[]> {
  const now = runtime.time.of(snapshot.state);
  const stored = (await snapshot.facts(rosterPrefix())).map(({ value }) => parsePresence(value));
  const own = [...runtime.workers].map((one) => ({ ...one, seenAt: now }));
  return [...new Map([...stored, ...own].map((one) => [factOf(one), one])).values()]
    .filter((one) => isListed(one, now))
    .map((one) => ({ ...one, alive: timeAfter(one.seenAt, deadAfterMs) > now }));
}

// The processes that run a partitioned consumer. Each renews its entry in a list in the store.

import type { Scope } from "@foldwork/events";
import { hasExpired } from "@foldwork/machines";
import { parseFact } from "../store/facts.ts";
import type { StoreSnapshot } from "../store/port.ts";

export interface Member {
  readonly holder: string;
  readonly expiresAt: string;
  /** The order of joining: a process that joined later has a higher rank. */
  readonly rank: number;
  /** The number of partitions that the process was configured with. */
  readonly count: number;
}

export function membersFact({ realm, namespace }: Scope, name: string): string {
  return `members:${JSON.stringify([realm, namespace, name])}`;
}

/** Returns the members whose entries have not expired, oldest first. */
export async function liveMembers(
  snapshot: StoreSnapshot,
  fact: string,
  now: string,
): Promise<Member[]> {
  const members: Member[] = parseFact((await snapshot.fact(fact)) ?? "[]");
  return members.filter((member) => !hasExpired(member, now)).sort((a, b) => a.rank - b.rank);
}

/**
 * Returns the indexes of the partitions assigned to `holder`. The newest member sets the partition
 * count, and the partitions go round-robin to the members that have that count.
 */
export function shareOf(holder: string, members: readonly Member[]): number[] {
  const count = members.at(-1)?.count ?? 0;
  const agreeing = members.filter((member) => member.count === count);
  return Array.from({ length: count }, (_, index) => index).filter(
    (index) => agreeing[index % agreeing.length]?.holder === holder,
  );
}

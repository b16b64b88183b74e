// What the store keeps of the last round of its retention policy, outside the log.

import { parseFact } from "../store/facts.ts";
import type { StoreSnapshot } from "../store/port.ts";

export interface Round {
  /** The `seq` of the policy that was applied. */
  readonly policy: number;
  /** The process that is applying it. */
  readonly holder?: string;
  /** No process begins a round before this time. */
  readonly nextAtMs: number;
  /** What kept the last round from removing all that was due. */
  readonly held?: {
    readonly at: string;
    readonly reasons: readonly { subject: string; message: string }[];
  };
}

export const roundFact = "retention";

export async function lastRound(snapshot: StoreSnapshot): Promise<Round | undefined> {
  return parseFact((await snapshot.fact(roundFact)) ?? "null") ?? undefined;
}

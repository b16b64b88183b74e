// For other seeds: FOLDWORK_SEED=7 FOLDWORK_RUNS=100 npm run test:slow -- test/simulation -t chosen
import { describe, expect, test } from "vitest";
import { long, sized } from "../support/sizes.ts";
import { postgresUrl } from "../support/stores.ts";
import { searchSeeds } from "./harness.ts";
import { simulate } from "./simulate.ts";

/** Seeds that found a fault. A change to the engine's calls or to the simulation shifts their course. */
const kept = {
  1: "a timer is due in less than a millisecond",
  200: "a fence is renewed from a timer that has no async context",
  2358: "a paused schedule's lease ends under a fence",
  3425: "a claim's answer is lost, and its repeats fail",
  4015: "a dispatch's answer comes after its lease has run out",
  13745: "an executor's own call to the store stalls",
};

const goals = [
  ...["a storage error", "a commit that lands and reports failure", "a lost hint"],
  ...["a crash in a write", "a crash after a commit", "a process is cut off"],
  ...["the clock jumps forward", "the clock jumps back", "a rebuild among writers"],
  ...["a retry finds its first try", "a stall", "a caller gives up", "a fence outlasts the leases"],
  ...["a host's wall clock steps", "an odd value is thrown", "a poisoned row is passed over"],
  ...["item.closed", "item.lease_expired", "edge.linked", "attention.bound", "cost.spent"],
  ...["record.note.created", "mailbox.completed", "outbox.completed"],
  ...["occurrence.dispatched", "occurrence.closed", "run.attempt_settled", "run.closed"],
  ...["foldwork.job_unwinding", "a lost answer over HTTP", "a forgetting that is cut short"],
  ...["a log that goes backwards", "a restore", "a restore that is cut short"],
];

describe("the whole engine under faults", () => {
  const met = new Set();

  test.each(Object.entries(kept))("keeps its promises in seed %s, where %s", async (seed) => {
    expect(await simulate(Number(seed), { met })).not.toEqual([]);
  });

  test("writes the same log whenever it is given the same seed", async () => {
    // One of those on a file, where engines also wait for each other's lock.
    expect(await simulate(4, { met })).toEqual(await simulate(4));
  });

  test.skipIf(!postgresUrl)("keeps its promises on PostgreSQL", long, async () => {
    const goals = [
      ...["a guarded commit", "a guard that fails", "a commit that lands and reports failure"],
      ...["a fence outlasts the leases", "the clock jumps back", "a log that goes backwards"],
    ];
    await searchSeeds({ count: 2, goals, spare: 30 }, (seed, met) =>
      simulate(seed, { url: postgresUrl, met }),
    );
  });

  test("keeps its promises in the chosen seeds", long, async () => {
    const count = sized({ quick: 3, full: 200 });
    await searchSeeds({ count, goals, spare: 60, met }, (seed) => simulate(seed, { met }));
  });
});

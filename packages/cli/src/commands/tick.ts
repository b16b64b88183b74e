// Drives schedules from the command line, once or until interrupted.

import type { EventOf, OccurrenceAttemptFailed, OccurrenceClosed } from "@foldwork/engine";
import { type Command, Option } from "commander";
import { subcommand } from "../arguments.ts";
import { driveSchedules, type ReachFlags } from "../driver.ts";
import { interruption } from "../interruption.ts";
import { warn } from "../output.ts";
import { localOf, type Session, withEngine } from "../session.ts";

const outcomes = ["delivered", "skipped", "misfired", "failed", "planned"] as const;

export function addTick(parent: Command): void {
  const description = "deliver the item and mailbox targets that are due";
  subcommand(parent, "tick", description, "schedule tick", "schedule tick --follow")
    .option("--follow", "keep delivering and print each outcome, until interrupted")
    .addOption(new Option("--actor <who>", "who did it; stamped on its events").conflicts("follow"))
    .option("--all-namespaces", "every namespace of the realm")
    .option("--all-realms", "the whole store")
    .action(({ follow, ...flags }: ReachFlags & { follow?: boolean }, command: Command) =>
      withEngine(command, (session) => (follow ? keepTicking : tick)(session, flags)),
    );
}

/** Ticks until nothing is due, since one tick does a bounded amount of work. */
async function tick({ engine, out }: Session, flags: ReachFlags): Promise<void> {
  const total = { ...(await engine.schedules.tick(flags)) };
  while (total.more) {
    const report = await engine.schedules.tick(flags);
    for (const outcome of outcomes) total[outcome] += report[outcome];
    Object.assign(total, { more: report.more, faults: report.faults });
  }
  const parts = outcomes.filter((one) => total[one] > 0).map((one) => `${total[one]} ${one}`);
  await out.value(total, parts.join(", ") || "Nothing to deliver.");
  for (const { message } of total.faults) warn(message);
  if (total.faults.length > 0) process.exitCode = 1;
}

async function keepTicking(session: Session, reach: ReachFlags): Promise<void> {
  const [engine, out] = [localOf(session), session.out];
  const signal = interruption();
  const after = await engine.head();
  const worker = await driveSchedules(engine, reach);
  const { OccurrenceAttemptFailed, OccurrenceClosed } = await import("../engine.ts");
  const types = [OccurrenceClosed, OccurrenceAttemptFailed];
  try {
    for await (const event of engine.events({
      ...reach,
      after,
      types,
      signal,
      follow: true,
      acceptGaps: true,
    })) {
      if (!OccurrenceClosed.is(event) && !OccurrenceAttemptFailed.is(event)) continue;
      await out.value(event, lineOf(event, reach));
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    await worker.stop();
  }
}

function lineOf(
  { at, realm, namespace, data }: EventOf<typeof OccurrenceClosed | typeof OccurrenceAttemptFailed>,
  { allNamespaces, allRealms }: ReachFlags,
): string {
  const parts = [
    at,
    (allNamespaces || allRealms) && `${realm}/${namespace}`,
    `${data.scheduleId}/${data.ordinal}`,
    "phase" in data ? data.phase : "attempt_failed",
    "phase" in data && data.itemId,
    data.failure,
    data.reason,
  ];
  return parts.filter(Boolean).join("  ");
}

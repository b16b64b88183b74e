import type { CommandOptions, Mailbox, ScopedEngine } from "@foldwork/engine";
import type { Command } from "commander";
import {
  durationMs,
  everyRow,
  json,
  listing,
  reading,
  subcommand,
  wholeNumber,
  writing,
} from "../arguments.ts";
import type { Output } from "../output.ts";
import { existing, withEngine, withView } from "../session.ts";
import { cell, counted, describeLease, shorten } from "../text.ts";

interface ListFlags {
  readonly limit?: number;
  readonly waiting?: boolean;
  readonly allNamespaces?: boolean;
}

interface RangeFlags {
  readonly limit?: number;
  readonly from?: number;
  readonly to?: number;
}

interface ClaimFlags extends CommandOptions {
  readonly owner: string;
  readonly lease?: number;
  readonly kind?: string;
}

type Held = { readonly token: number };

const token = [
  "--token <n>",
  "the lease's token, as claim and show print it",
  wholeNumber,
] as const;
const lease = ["--lease <duration>", "how long, such as 30s or 10m", durationMs] as const;

export function addMailboxCommands(program: Command): void {
  const parent = program.command("mailbox").description("see, send and mend wake-ups");
  addQueries(parent);
  addChanges(parent);
}

function addQueries(parent: Command): void {
  listing(subcommand(parent, "list", "list mailboxes", "mailbox list --waiting"))
    .option("--waiting", "only those with pending signals, longest waiting first")
    .option("--all-namespaces", "every namespace of the realm")
    .action(list);
  reading(
    subcommand(parent, "show <target>", "show a mailbox and its batches", "mailbox show agent:a"),
  ).action(show);
  listing(
    subcommand(
      parent,
      "signals <target>",
      "list a mailbox's signals",
      "mailbox signals agent:a --from 12",
    ),
  )
    .option("--from <n>", "the first sequence number", wholeNumber)
    .option("--to <n>", "the last sequence number", wholeNumber)
    .action(signals);
}

function addChanges(parent: Command): void {
  const step = (name: string, description: string, example = ""): Command =>
    writing(
      subcommand(
        parent,
        `${name} <target>`,
        description,
        `mailbox ${name} agent:a ${example}`.trim(),
      ),
    );

  step("signal", "give a target a reason to wake", "--reason review --ref parser")
    .requiredOption("--reason <reason>", "why it should wake")
    .option("--ref <id>", "what it is about")
    .option("--payload <json>", "your own JSON", json)
    .action(onMailbox((boxes, target, flags: { reason: string }) => boxes.signal(target, flags)));

  writing(
    subcommand(
      parent,
      "claim [target]",
      "take a target's wake-up, or the one that has waited longest",
      "mailbox claim agent:a --owner host:1 --lease 10m",
    ),
  )
    .requiredOption("--owner <owner>", "who takes it, such as host:1")
    .option("--lease <duration>", "how long, such as 30s or 10m (default: no expiry)", durationMs)
    .option("--kind <kind>", "without a target: only targets of this kind, such as agent")
    .action(claim);

  step("renew", "make a lease last longer", "--token 7 --lease 10m")
    .requiredOption(...token)
    .requiredOption(...lease)
    .action(
      onMailbox((boxes, target, { lease, ...flags }: Held & { lease: number }) =>
        boxes.renew(target, { ...flags, leaseMs: lease }),
      ),
    );
  step("complete", "drop the batch that was handled", "--token 7")
    .requiredOption(...token)
    .action(onMailbox((boxes, target, flags: Held) => boxes.complete(target, flags)));
  step("release", "put a claimed batch back", "--token 7")
    .requiredOption(...token)
    .action(onMailbox((boxes, target, flags: Held) => boxes.release(target, flags)));
  step("fail", "end an attempt, to be retried if any are left", '--token 7 --reason "timed out"')
    .requiredOption(...token)
    .option("--reason <text>", "why")
    .option("--final", "park the mailbox at once")
    .action(onMailbox((boxes, target, flags: Held) => boxes.fail(target, flags)));
  step("requeue", "give a parked mailbox its attempts again").action(
    onMailbox((boxes, target, flags: object) => boxes.requeue(target, flags)),
  );
  step("clear", "drop the pending signals").action(
    onMailbox((boxes, target, flags: object) => boxes.clear(target, flags)),
  );
  step("remove", "drop an idle mailbox and its signals").action(
    (target: string, flags: object, command: Command) =>
      withEngine(command, async ({ engine, out }) =>
        out.value(await engine.mailboxes.remove(target, flags), `${target} is removed`),
      ),
  );
}

function list({ limit, waiting, allNamespaces }: ListFlags, command: Command): Promise<void> {
  return withView(command, (view, out) =>
    out.table(
      everyRow((page) => view.mailboxes.list({ waiting, allNamespaces, ...page }), limit),
      {
        namespace: (box) => (allNamespaces ? box.namespace : null),
        target: (box) => box.target,
        state: stateOf,
        pending: (box) => box.pending?.count,
        since: (box) => box.pending?.firstAt,
        owner: (box) => box.lease?.owner,
        error: (box) => shorten(box.lastError ?? "", 60),
      },
      "No mailboxes.",
    ),
  );
}

function show(target: string, _: unknown, command: Command): Promise<void> {
  return withView(command, async (view, out) => {
    const box = existing(await view.mailboxes.get(target), "mailbox of", target);
    const { sequence, lease, execution, attempts, retry } = box;
    await out.fields(box, {
      ...{ target, state: stateOf(box), sequence },
      pending: describeBatch(box.pending),
      processing: describeBatch(box.processing),
      ...{ lease: lease && describeLease(lease), execution },
      attempts: attempts > 0 ? `${attempts} of ${retry.maxAttempts} used` : null,
      "retry at": box.retryAt,
      "last error": box.lastError,
    });
  });
}

function signals(target: string, { limit, from, to }: RangeFlags, command: Command): Promise<void> {
  return withView(command, async (view, out) => {
    existing(await view.mailboxes.get(target), "mailbox of", target);
    await out.table(
      everyRow((page) => view.mailboxes.signals(target, { from, to, ...page }), limit),
      {
        sequence: (signal) => signal.sequence,
        at: (signal) => signal.at,
        reason: (signal) => signal.reason,
        ref: ({ ref }) => (ref === null || typeof ref === "string" ? ref : `${ref.kind}:${ref.id}`),
        payload: (signal) => shorten(cell(signal.payload), 80),
      },
      "No signals.",
    );
  });
}

function claim(target: string | undefined, given: ClaimFlags, command: Command): Promise<void> {
  const { lease: leaseMs, kind, ...flags } = given;
  if (target !== undefined && kind !== undefined)
    command.error("claim takes a target or --kind, not both");
  return withEngine(command, async ({ engine, out }) => {
    const box = await (target === undefined
      ? engine.mailboxes.claimNext({ ...flags, leaseMs, kind })
      : engine.mailboxes.claim(target, { ...flags, leaseMs }));
    if (box) return print(out, box);
    process.exitCode = 3;
    return out.say("No wake-up is due.");
  });
}

function onMailbox<Flags>(
  change: (boxes: ScopedEngine["mailboxes"], target: string, flags: Flags) => Promise<Mailbox>,
): (target: string, flags: Flags, command: Command) => Promise<void> {
  return (target, flags, command) =>
    withEngine(command, async ({ engine, out }) =>
      print(out, await change(engine.mailboxes, target, flags)),
    );
}

function print(out: Output, box: Mailbox): Promise<void> {
  const { target, lease, pending, retryAt } = box;
  const parts = [
    `${target} is ${stateOf(box)}${retryAt ? ` at ${retryAt}` : ""}`,
    lease && describeLease(lease),
    pending && `${counted(pending.count, "signal")} pending`,
  ];
  return out.value(box, parts.filter(Boolean).join(", "));
}

function stateOf({ parked, processing, pending, retryAt }: Mailbox): string {
  if (parked) return "parked";
  if (processing) return "processing";
  if (!pending) return "idle";
  return retryAt ? "retrying" : "waiting";
}

function describeBatch(batch: Mailbox["pending"]): string | null {
  if (!batch) return null;
  const { from, to, count, firstAt, reasons } = batch;
  const range = from === to ? from : `${from} to ${to}`;
  return `${counted(count, "signal")} (${range}) since ${firstAt}: ${reasons.join(", ")}`;
}

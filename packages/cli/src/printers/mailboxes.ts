import type { Mailbox, Signal } from "@foldwork/engine";
import { type Presentation, type Printer, printLine } from "../derive/run.ts";
import { existing } from "../session.ts";
import { cell, counted, describeLease, shorten } from "../text.ts";

const mailbox: Printer<Mailbox> = {
  noun: "mailbox",
  columns: {
    target: (box) => box.target,
    state: stateOf,
    pending: (box) => box.pending?.count,
    since: (box) => box.pending?.firstAt,
    owner: (box) => box.lease?.owner,
    error: (box) => shorten(box.lastError ?? "", 60),
  },
  show(box, { out }) {
    const { target, sequence, lease, execution, attempts, retry } = box;
    return out.fields(box, {
      ...{ target, state: stateOf(box), sequence },
      pending: describeBatch(box.pending),
      processing: describeBatch(box.processing),
      ...{ lease: lease && describeLease(lease), execution },
      attempts: attempts > 0 ? `${attempts} of ${retry.maxAttempts} used` : null,
      "retry at": box.retryAt,
      "last error": box.lastError,
    });
  },
  line(box) {
    const { target, lease, pending, retryAt } = box;
    const parts = [
      `${target} is ${stateOf(box)}${retryAt ? ` at ${retryAt}` : ""}`,
      lease && describeLease(lease),
      pending && `${counted(pending.count, "signal")} pending`,
    ];
    return parts.filter(Boolean).join(", ");
  },
};

const signal: Printer<Signal> = {
  noun: "signal",
  columns: {
    sequence: (signal) => signal.sequence,
    at: (signal) => signal.at,
    reason: (signal) => signal.reason,
    ref: ({ ref }) => (ref === null || typeof ref === "string" ? ref : `${ref.kind}:${ref.id}`),
    payload: (signal) => shorten(cell(signal.payload), 80),
  },
};

export const mailboxes: Presentation = {
  printers: { Mailbox: mailbox, Signal: signal },
  specials: {
    "mailboxes.claim": { none: "No wake-up is due." },
    "mailboxes.claimNext": { none: "No wake-up is due." },
    "mailboxes.remove": printLine(({ target }: Mailbox) => `${target} is removed`),
    "mailboxes.signals": {
      async prepare({ view, input }) {
        const target = String(input.target);
        existing(await view.mailboxes.get(target), "mailbox of", target);
      },
    },
  },
};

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

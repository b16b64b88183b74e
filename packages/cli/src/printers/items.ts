import type {
  Affected,
  Edge,
  Evidence,
  Explanation,
  Item,
  ItemContext,
  JobStep,
  Json,
  Limit,
  View,
} from "@foldwork/engine";
import { Option } from "commander";
import { allRows } from "../arguments.ts";
import { describeCompletion } from "../completion.ts";
import { byOwner } from "../derive/holder.ts";
import {
  type CommandOverride,
  type Invocation,
  type Presentation,
  type Printer,
  printLine,
} from "../derive/run.ts";
import { fitted, warn, wrapped } from "../output.ts";
import { describeLease, shorten } from "../text.ts";

/** Matches all but the last 12 characters of a generated id. Commands accept those 12 as the id. */
const uuidStart = /^[\da-f]{8}(-[\da-f]{4}){3}-(?=[\da-f]{12}$)/;
const isNarrow = (): boolean => process.stdout.columns < 120;

const item: Printer<Item> = {
  noun: "item",
  columns: {
    id: ({ id }) => (isNarrow() ? id.replace(uuidStart, "") : id),
    status: statusOf,
    priority: (item) => item.priority,
    group: (item) => item.group,
    for: (item) => item.assignedTo,
    owner: (item) => item.owner,
    labels: (item) => shorten(item.labels.join(","), isNarrow() ? 12 : 30),
    title: (item) => shorten(item.title, 80),
  },
  show,
  line: describe,
};

function statusOf({ status, unwinding, snoozedUntil }: Item): string {
  if (unwinding) return `${status}, unwinding`;
  const isSnoozed = status === "open" && snoozedUntil && Date.parse(snoozedUntil) > Date.now();
  return isSnoozed ? "open, snoozed" : status;
}

function describe({ id, status, lease, retryAt, unwinding }: Item): string {
  if (unwinding?.status === "open" && status !== "blocked")
    return `${id} will run again once a worker has undone its steps`;
  if (unwinding && status !== "blocked")
    return `${id} will be ${unwinding.status} once a worker has undone its steps`;
  if (unwinding) return `${id} cannot undo its steps; see foldwork show, and foldwork job repair`;
  const held = lease ? `, ${describeLease(lease)}` : "";
  return `${id} is ${status}${held}${retryAt ? `, to be retried at ${retryAt}` : ""}`;
}

const created: CommandOverride<Item> = {
  ...printLine(({ id }: Item) => id),
  whenMissing: "create",
};

const claimed: CommandOverride<Item> = {
  async print(item, { view, out, input }) {
    const isAgain = item.attempts > 0 || item.rejection !== null;
    const isHere = !input.allNamespaces && !input.allRealms;
    const { text = "" } = isAgain && isHere && !out.json ? await view.items.context(item.id) : {};
    const earlier = text.split("\n").filter((line) => line.startsWith("An earlier attempt"));
    await out.value(item, describe(item), ...earlier);
  },
};

const evidence: Printer<Evidence> = {
  noun: "note",
  columns: {
    at: (one) => one.createdAt,
    kind: (one) => one.kind,
    author: (one) => one.author,
    text: (one) => one.text,
  },
  line: ({ id }) => id,
};

const edge: Printer<Edge> = {
  noun: "edge",
  columns: { from: (one) => one.from, kind: (one) => one.kind, to: (one) => one.to },
};

const maxReasons = 10;

const explanation: Printer<Explanation> = {
  noun: "item",
  show: (value, { out }) =>
    out.value(
      value,
      value.ready ? `${value.id} is ready` : `${value.id} is not ready:`,
      ...value.reasons.slice(0, maxReasons).map(({ message }) => `  - ${message}`),
      ...(value.reasons.length > maxReasons
        ? [`  and ${value.reasons.length - maxReasons} more; --json lists them all`]
        : []),
      ...(value.unattended ? ["No live worker can take it."] : []),
      ...(value.needs ? [`It needs ${value.needs}.`] : []),
      ...(value.roots ? ["In the end it waits for:"] : []),
      ...(value.roots ?? []).map(
        ({ id, title, message }) => `  - ${id} ${JSON.stringify(shorten(title, 40))}: ${message}`,
      ),
      ...value.strandedBy.map(
        (other) => `It is stranded until ${other} is unlinked, or reopened and completed.`,
      ),
    ),
};

const clearable = {
  description: "description",
  labels: "labels",
  "not-before": "notBefore",
  snooze: "snoozedUntil",
  due: "dueAt",
  data: "data",
  group: "group",
  requires: "requires",
  "assigned-to": "assignedTo",
} as const;

/**
 * Prints a changed item. Without `--cascade`, also warns of how many live descendants were left
 * unchanged.
 */
function leavingDescendants(
  line: (item: Item) => string,
  holds: (input: Record<string, unknown>) => unknown,
): CommandOverride<Item> {
  return {
    async print(changed, { input, view, out }) {
      await out.value(changed, line(changed));
      if (input.cascade || !holds(input) || changed.waitingOn.children === 0) return;
      const count = await countLiveDescendants(view, changed.id);
      warn(
        `${count} live ${count === 1 ? "descendant is" : "descendants are"} left as before; --cascade reaches them`,
      );
    },
  };
}

async function countLiveDescendants(view: View, id: string): Promise<number> {
  const reached = new Set([id]);
  let count = 0;
  for (const to of reached) {
    for (const { from } of await allRows((page) =>
      view.edges.list({ to, kind: "parent", ...page }),
    )) {
      if (reached.size < reached.add(from).size && (await view.items.get(from))?.closedAt === null)
        count++;
    }
  }
  return count;
}

function counting(done: string): CommandOverride<Affected> {
  return {
    print: (result, { input, out }) =>
      out.value(
        result,
        `${result.count} ${result.count === 1 ? "item" : "items"} ${input.dryRun ? "would be " : ""}${done}`,
      ),
  };
}

const limit: Printer<Limit> = {
  noun: "limit",
  columns: {
    job: (one) => one.job,
    group: (one) => one.group,
    concurrency: (one) => one.concurrency,
    rate: ({ rate }) => rate && `${rate.count} in ${rate.perMs} ms`,
    paused: (one) => (one.paused ? "yes" : null),
  },
};

const step: Printer<JobStep> = {
  noun: "step",
  columns: {
    step: (one) => one.name,
    kind: (one) => one.kind,
    status: (one) => one.status,
    undo: (one) => one.undo,
    started: (one) => one.startedAt,
    ended: (one) => one.endedAt,
    wakes: (one) => (one.endedAt && !one.undo ? null : one.wakeAt),
    child: (one) => one.child,
    reason: (one) => one.reason && shorten(one.reason, 60),
  },
};

const setLimit: CommandOverride<Limit> = {
  ...printLine(({ job, group, concurrency, rate, paused }: Limit) => {
    const parts = [
      concurrency && `${concurrency} at once`,
      rate && `${rate.count} in ${rate.perMs} ms`,
      paused && "paused",
    ];
    return `${[job && `job ${job}`, group && `group ${group}`].filter(Boolean).join(" in ")}: ${parts.filter(Boolean).join(", ") || "no limit"}`;
  }),
  whenMissing: "create",
  extend: (command) =>
    command
      .option("--no-paused", "allow claims again")
      .addOption(new Option("--clear <part...>", "unset parts").choices(["concurrency", "rate"])),
  prepare({ command, input }) {
    const { count, per } = command.opts();
    if ((count === undefined) !== (per === undefined))
      command.error("--count and --per go together");
    for (const part of command.opts<{ clear?: string[] }>().clear ?? []) input[part] ??= null;
  },
};

const update: CommandOverride<Item> = {
  ...leavingDescendants(
    ({ id, revision }) => `${id} is at revision ${revision}`,
    (input) => input.snoozedUntil,
  ),
  extend: (command) =>
    command
      .option("--no-auto-close", "do not complete it with its last child")
      .addOption(new Option("--clear <field...>", "unset fields").choices(Object.keys(clearable))),
  async prepare({ command, input, view }) {
    const {
      clear = [],
      maxAttempts,
      retry,
    } = command.opts<{
      clear?: (keyof typeof clearable)[];
      maxAttempts?: number;
      retry?: object;
    }>();
    for (const name of new Set(clear)) {
      if (clearable[name] in input) command.error(`${name} cannot be both set and cleared`);
      input[clearable[name]] = null;
    }
    // The engine replaces the whole retry policy, but `--max-attempts` changes only one field.
    if (maxAttempts === undefined || retry) return;
    input.retry = { ...(await view.items.get(String(input.id)))?.retry, maxAttempts };
  },
};

export const items: Presentation = {
  printers: {
    Item: item,
    Evidence: evidence,
    Edge: edge,
    Explanation: explanation,
    Limit: limit,
    JobStep: step,
  },
  specials: {
    "items.create": created,
    "items.createMany": { whenMissing: "create" },
    "items.block": leavingDescendants(describe, () => true),
    "items.close": leavingDescendants(
      describe,
      ({ status = "completed" }) => status !== "completed",
    ),
    "items.claim": claimed,
    "items.claimNext": claimed,
    "items.finish": byOwner,
    "items.submit": byOwner,
    "items.fail": byOwner,
    "items.release": byOwner,
    "items.renew": byOwner,
    "items.unblock": {
      extend: (command) => command.option("--no-cascade", "leave its descendants blocked"),
    },
    "items.addEvidence": {
      prepare: ({ command, input }) =>
        void (input.evidence ?? command.error("give --text, --data or --refs")),
    },
    "items.inputs": {
      print: (inputs: object, { out }) =>
        Object.keys(inputs).length > 0
          ? out.fields(inputs, { ...inputs })
          : out.value(inputs, "No inputs."),
    },
    "items.retryMany": counting("reopened"),
    "items.cancelMany": counting("cancelled"),
    "jobs.enqueue": created,
    "jobs.enqueueMany": { whenMissing: "create" },
    "jobs.result": printLine(({ output = null }: { output?: Json }) => JSON.stringify(output)),
    "limits.set": setLimit,
    "items.update": update,
    "items.escalate": printLine(
      ({ id, completion }: Item) => `${id} has the policy ${describeCompletion(completion)}`,
    ),
    "items.context": {
      print: (context: ItemContext, { out }) => out.value(context, ...context.text.split("\n")),
    },
    "items.ready": { none: "Nothing is ready." },
    "edges.link": printLine(({ from, to, kind }: Edge) => `linked ${from} to ${to} (${kind})`),
    "edges.unlink": printLine(({ from, to, kind }: Edge) => `unlinked ${from} to ${to} (${kind})`),
  },
};

/** How an edge reads from its `from` end, and from its `to` end. */
const edgeWords = {
  blocks: ["blocks", "blocked by"],
  parent: ["child of", "parent of"],
  related: ["related to", "related to"],
  supersedes: ["supersedes", "superseded by"],
  derived_from: ["derived from", "source of"],
} as const;

async function show(item: Item, { view, out }: Invocation): Promise<void> {
  const { id, title, status, reason, priority, owner, lease, revision, data } = item;
  const edges = [
    ...(await allRows((page) => view.edges.list({ to: id, ...page }))),
    ...(await allRows((page) => view.edges.list({ from: id, ...page }))),
  ];
  const evidence = await allRows((page) => view.items.evidence(id, page));
  const steps = item.journal && (await allRows((page) => view.jobs.steps(id, page)));
  const whole = { ...item, edges, evidence, steps };
  await out.fields(whole, {
    ...{ id, title, status, reason, priority, labels: item.labels.join(", "), owner },
    job: item.job && `${item.job}${item.jobVersion ? `@${item.jobVersion}` : ""}`,
    group: item.group,
    requires: item.requires?.join(", "),
    "assigned to": item.assignedTo,
    "dedupe key": item.dedupeKey,
    "made by": item.caller && `step ${item.caller.step} of ${item.caller.id}`,
    parked: item.parkedUntil === undefined ? null : `until ${item.parkedUntil ?? "a step ends"}`,
    unwinding:
      item.unwinding &&
      (item.unwinding.status === "open" ? "to run again" : `to end as ${item.unwinding.status}`),
    lease:
      lease &&
      `token ${lease.token}, ${lease.expiresAt ? `until ${lease.expiresAt}` : "no expiry"}`,
    attempts: item.attempts > 0 ? `${item.attempts} of ${item.retry.maxAttempts} used` : null,
    "retry at": item.retryAt,
    "not before": item.notBefore,
    snoozed: item.snoozedUntil,
    due: item.dueAt,
    completion: item.completion.kind === "self" ? null : describeCompletion(item.completion),
    "confirmed by": item.confirmedBy.join(", "),
    "auto-close": item.autoClose ? "yes" : null,
    refs: item.refs.map((ref) => `${ref.kind}:${ref.id}`).join(", "),
    ...{ created: item.createdAt, updated: item.updatedAt, closed: item.closedAt, revision, data },
    input: item.input,
    output: item.output,
  });
  if (item.description) await out.say("", ...item.description.split(/\r?\n/).flatMap(wrapped));

  const [live, finished]: [string[], string[]] = [[], []];
  for (const { kind, from, to } of out.json ? [] : edges) {
    const other = await view.items.get(from === id ? to : from);
    const words = edgeWords[kind][from === id ? 0 : 1];
    (other?.closedAt ? finished : live).push(
      fitted(`${words} ${other?.id} [${other?.status}] ${shorten(other?.title ?? "", 80)}`),
    );
  }
  const lines = [
    ...live,
    ...finished,
    ...evidence.flatMap(({ createdAt, kind, author, text }) =>
      `${createdAt} ${kind}${author ? ` by ${author}` : ""}${text ? `: ${text}` : ""}`
        .split(/\r?\n/)
        // Indent continuation lines, so that a note's text cannot be mistaken for another note.
        .flatMap((line, at) => wrapped(at === 0 ? line : `  ${line}`)),
    ),
  ];
  if (lines.length > 0) await out.say("");
  for (const line of lines) await out.say(line);
  if (!steps?.length || out.json) return;
  await out.say("");
  await out.table(steps, step.columns ?? {});
}

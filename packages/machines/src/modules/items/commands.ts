import { checkId, FoldworkError, field, finishedStatuses, type Link } from "@foldwork/events";
import {
  type Evidence,
  evidence,
  evidenceSchema,
  type Item,
  itemNumbers,
  itemSchema,
  items,
  mailboxes,
  type RowName,
  splitNumberedId,
} from "@foldwork/projections";
import { z } from "zod";
import { atEntry, found } from "../../kernel/checks.ts";
import type { CommandContext, Decision } from "../../kernel/command-context.ts";
import { bulkSize } from "../../kernel/command-context.ts";
import { newId, newKey } from "../../kernel/ids.ts";
import { operation, withInputArgument } from "../../kernel/operation.ts";
import { addEdge } from "../edges/commands.ts";
import { DependencyPropagator, rowsAlong } from "../edges/propagator.ts";
import { signal } from "../mailboxes/rules.ts";
import { cancelDescendants, holdDescendants, withAfterChange } from "./cascade.ts";
import { loadItem, openAgain } from "./change.ts";
import { withValidConfirmations } from "./confirmations.ts";
import * as fieldRules from "./field-rules.ts";
import * as inputs from "./inputs.ts";
import { transition } from "./queue.ts";
import * as review from "./review-rules.ts";
import * as rules from "./rules.ts";

const reviewingModes = ["review", "falsify", "judge"] as const;

const { cascade } = inputs;
const reason = field.reason.optional();
const names = { snoozedUntil: "snooze", dueAt: "due", "retry.maxAttempts": "max-attempts" };

export const create = operation({
  name: "items.create",
  kind: "command",
  right: "work",
  createsItems: true,
  summary: "Create an item",
  hasInputArgument: true,
  input: inputs.newItem,
  output: itemSchema,
  cli: {
    words: "add",
    positionals: ["title"],
    names,
    examples: [
      '"Write the parser" --id parser --priority high --label core',
      '"Ship" --blocked-by parser --parent release --due +7d',
    ],
  },
  reads: rowsForNew,
  run: (ctx, input) => createItem(ctx, input),
});

export const createMany = operation({
  name: "items.createMany",
  kind: "command",
  right: "work",
  createsItems: true,
  summary: "Create several items, in order and in one transaction",
  args: ["items"],
  input: z.strictObject({ items: inputs.batchOf(inputs.newItem) }),
  output: z.array(itemSchema),
  cli: { examples: ['\'[{"title":"Design"},{"title":"Build"}]\''] },
  isBulk: (input) => input.items.length > bulkSize,
  reads: (input) => input.items.slice(0, bulkSize).flatMap(rowsForNew),
  run: (ctx, input) =>
    inBatch(ctx, input.items, (propagator, item) => addItem(ctx, propagator, item)),
});

export const update = withInputArgument(
  transition(
    "update",
    "hold",
    "Change a live item",
    { ...inputs.patch.shape, cascade },
    (item, input, _, ctx) => {
      const { snoozedUntil } = input;
      if (input.cascade && snoozedUntil === undefined) refuseCascade("update", "snoozedUntil");
      const decision = fieldRules.update(item, input);
      if (input.cascade && snoozedUntil)
        return withAfterChange(ctx, item, decision, holdDescendants(snoozedUntil));
      if (snoozedUntil === undefined || item.snoozedUntil === null) return decision;
      return withAfterChange(ctx, item, decision, (changes) =>
        changes.moveHolds(item.id, "snooze", snoozedUntil ?? undefined),
      );
    },
    {
      binding: "update",
      creatorMay: true,
      cli: {
        names: { ...names, includeFinished: "finished" },
        examples: [
          "parser --priority critical --add-label urgent",
          "parser --snooze +2h --clear due",
        ],
      },
    },
  ),
);

export const block = transition(
  "block",
  "hold",
  "Put an item on hold",
  { ...inputs.holder, reason, cascade },
  (item, input, _, ctx) => {
    const decision = rules.block(item, input);
    return input.cascade ? withAfterChange(ctx, item, decision, holdDescendants(null)) : decision;
  },
  { binding: "block" },
);

export const unblock = transition(
  "unblock",
  "admin",
  "Lift a hold, also from the descendants that it reached",
  {
    cascade: z.boolean().optional().describe("free the descendants that it held; true by default"),
  },
  (item, input, _, ctx) => {
    const decision = rules.unblock(item);
    if (input.cascade === false) return decision;
    return withAfterChange(ctx, item, decision, (changes) => changes.moveHolds(item.id, "block"));
  },
);

export const close = transition(
  "close",
  "hold",
  "Finish a live item",
  {
    ...inputs.holder,
    reason,
    status: z.enum(finishedStatuses).optional().describe("how it ends, the first by default"),
    output: inputs.output,
    cascade,
  },
  async (item, input, _, ctx) => {
    const { status = "completed" } = input;
    if (input.cascade && status === "completed")
      refuseCascade("close", "the status cancelled or failed");
    // Closing an item in review is the reviewer's decision, so every recorded confirmation counts.
    const judged =
      item.status === "in_review" ? item : await withValidConfirmations(ctx.rows, item);
    const decision = rules.close(judged, input);
    return input.cascade ? withAfterChange(ctx, item, decision, cancelDescendants) : decision;
  },
  { binding: "close" },
);

export const reopen = transition(
  "reopen",
  "admin",
  "Reopen a finished item",
  {},
  (item, _, __, ctx) => openAgain(ctx, item, rules.reopen(item)),
);

export const dismiss = transition(
  "dismiss",
  "admin",
  "Give up on a failed item, which becomes cancelled",
  { reason },
  rules.dismiss,
);

export const confirm = withInputArgument(
  transition(
    "confirm",
    "review",
    "Approve an item; the confirmation that meets its policy completes it",
    {
      owner: field.id.describe("who confirms, such as agent:b"),
      ...inputs.newEvidence.pick({ text: true, refs: true, data: true }).shape,
    },
    async (item, input, _, ctx) =>
      review.confirm(
        item,
        (await withValidConfirmations(ctx.rows, item)).confirmedBy,
        input,
        newId(ctx),
      ),
    { binding: reviewingModes },
  ),
);

export const reject = transition(
  "reject",
  "review",
  "Send an item in review back",
  { reason: field.reason.min(1).describe("why") },
  async (item, input, _, ctx) => [
    // Rerun a workflow from its first step, or its recorded steps would replay the rejected output.
    ...(await openAgain(ctx, item, rules.reject(item, input), { from: 0 })),
    ...(await signalRejection(ctx, item)),
  ],
  { binding: reviewingModes },
);

/**
 * Signals the owner's mailbox that its work was rejected. The signal omits the reason, because
 * redacting the item would miss that copy. A job's worker needs no signal.
 */
async function signalRejection(
  { rows }: CommandContext,
  { id, owner, job }: Item,
): Promise<Decision> {
  if (owner === null || job !== undefined) return [];
  const message = { target: owner, reason: "rejected", ref: id, payload: null };
  return signal(await rows.get(mailboxes, owner), message);
}

export const escalate = transition(
  "escalate",
  "hold",
  "Tighten an item's completion policy",
  { completion: inputs.completion },
  review.escalate,
  { binding: "escalate" },
);

export const addEvidence = operation({
  name: "items.addEvidence",
  kind: "command",
  right: "comment",
  subject: "item",
  binding: "addEvidence",
  summary: "Record evidence about an item",
  args: ["id", "evidence"],
  input: inputs.address.extend({ evidence: inputs.newEvidence }),
  output: evidenceSchema,
  cli: { examples: ['parser --text "All tests pass" --author agent:a'] },
  run: async (ctx, input) => attachEvidence(ctx, await loadItem(ctx.rows, input), input.evidence),
});

function refuseCascade(method: string, needed: string): never {
  throw new FoldworkError("invalid_input", `items.${method}: cascade: goes only with ${needed}`);
}

export async function createItem(ctx: CommandContext, input: inputs.ValidItem): Promise<Item> {
  const propagator = new DependencyPropagator(ctx);
  const id = await addItem(ctx, propagator, input);
  await propagator.finish();
  return propagator.item(id);
}

/**
 * Creates an item with its edges, and returns its id. The item is not announced as ready until
 * `propagator.finish` is called.
 */
export async function addItem(
  ctx: CommandContext,
  propagator: DependencyPropagator,
  input: inputs.ValidItem,
): Promise<string> {
  const id = await idFor(ctx, input);
  const salt = input.id === undefined && input.idPrefix === undefined ? undefined : ctx.salt;
  const group = input.group === undefined ? await groupOfParents(ctx, input) : input.group;
  await ctx.emit(
    fieldRules.create(id, Object.assign({}, input, { salt, group }), await ctx.rows.get(items, id)),
  );
  propagator.touch(id);
  const links = edgesOf(id, input);
  if (links.length > 0) await ctx.rows.preload(links.flatMap(rowsAlong));
  // Nothing waits on a new item yet, so only a parent edge plus another edge can close a cycle.
  for (const edge of links) {
    const isSafe = edge.from !== edge.to && (edge.kind === "blocks" || links.length === 1);
    await addEdge(ctx, propagator, edge, isSafe);
  }
  return id;
}

/**
 * Returns the group of the first parent that has one. A child inherits it, so that splitting an
 * item does not escape the group's limits.
 */
async function groupOfParents(
  { rows }: CommandContext,
  input: inputs.ValidItem,
): Promise<string | undefined> {
  for (const id of input.parent ?? []) {
    const group = (await rows.get(items, id))?.group;
    if (group !== undefined) return group;
  }
  return undefined;
}

/** Returns the rows to preload before creating an item, as far as the input names them. */
export function rowsForNew(input: Pick<inputs.ValidItem, "id" | "idPrefix">): RowName[] {
  const { id, idPrefix = id && splitNumberedId(id)?.prefix } = input;
  const names: RowName[] = id === undefined ? [] : [[items, id]];
  return idPrefix ? [...names, [itemNumbers, idPrefix]] : names;
}

/**
 * Calls `add` for each input, and returns the items in their final state. An error names the index
 * of the input that failed.
 */
export async function inBatch<Input>(
  ctx: CommandContext,
  inputs: readonly Input[],
  add: (propagator: DependencyPropagator, input: Input) => Promise<string>,
): Promise<readonly Item[]> {
  const propagator = new DependencyPropagator(ctx);
  const ids: string[] = [];
  for (const [index, input] of inputs.entries()) {
    ids.push(await add(propagator, input).catch(atEntry(index)));
  }
  await propagator.finish();
  const made: Item[] = [];
  for (const id of ids) made.push(await propagator.item(id));
  return made;
}

export async function idFor(
  ctx: CommandContext,
  { id, idPrefix }: inputs.ValidItem,
): Promise<string> {
  if (idPrefix === undefined) return id ?? newKey(ctx, items);
  const numbers = await ctx.rows.get(itemNumbers, idPrefix);
  return checkId(`${idPrefix}-${(numbers?.last ?? 0) + 1}`, "the id made from idPrefix");
}

export function edgesOf(id: string, { blockedBy = [], parent = [] }: inputs.ValidItem): Link[] {
  return [
    ...[...new Set(blockedBy)].map((from): Link => ({ kind: "blocks", from, to: id })),
    ...[...new Set(parent)].map((to): Link => ({ kind: "parent", from: id, to })),
  ];
}

export async function attachEvidence(
  ctx: CommandContext,
  item: Item,
  input: inputs.ValidEvidence,
  createdAt?: string,
): Promise<Evidence> {
  const id = input.id ?? newId(ctx);
  const existing = await ctx.rows.get(evidence, [item.id, id]);
  await ctx.emit(rules.addEvidence(item, { ...input, id }, existing, createdAt));
  return found(await ctx.rows.get(evidence, [item.id, id]), "evidence", id);
}

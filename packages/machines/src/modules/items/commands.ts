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
import type { Core, Decision } from "../../kernel/core.ts";
import { bulkSize } from "../../kernel/core.ts";
import { newId, newKey } from "../../kernel/ids.ts";
import { operation, withInputArgument } from "../../kernel/operation.ts";
import { addEdge } from "../edges/commands.ts";
import { Ripple, rowsAlong } from "../edges/ripple.ts";
import { signal } from "../mailboxes/rules.ts";
import { cancelDescendants, holdDescendants, withSequel } from "./cascade.ts";
import { loadItem, openAgain } from "./change.ts";
import { asConfirmedNow } from "./confirmations.ts";
import * as fieldRules from "./field-rules.ts";
import * as inputs from "./inputs.ts";
import { transition } from "./queue.ts";
import * as review from "./review-rules.ts";
import * as rules from "./rules.ts";

const { cascade } = inputs;
const reason = field.reason.optional();
const names = { snoozedUntil: "snooze", dueAt: "due", "retry.maxAttempts": "max-attempts" };

export const create = operation({
  name: "items.create",
  kind: "command",
  right: "work",
  summary: "Make an item",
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
  run: createItem,
});

export const createMany = operation({
  name: "items.createMany",
  kind: "command",
  right: "work",
  summary: "Make several items, in order and in one transaction",
  args: ["items"],
  input: z.strictObject({ items: inputs.batchOf(inputs.newItem) }),
  output: z.array(itemSchema),
  cli: { examples: ['\'[{"title":"Design"},{"title":"Build"}]\''] },
  isBulk: (input) => input.items.length > bulkSize,
  reads: (input) => input.items.slice(0, bulkSize).flatMap(rowsForNew),
  run: (core, input) => inBatch(core, input.items, (ripple, item) => addItem(core, ripple, item)),
});

export const update = withInputArgument(
  transition(
    "update",
    "hold",
    "Change a live item",
    { ...inputs.patch.shape, cascade },
    (item, input, _, core) => {
      const { snoozedUntil } = input;
      if (input.cascade && snoozedUntil === undefined) refuseCascade("update", "snoozedUntil");
      const decision = fieldRules.update(item, input);
      if (input.cascade && snoozedUntil)
        return withSequel(core, item, decision, holdDescendants(snoozedUntil));
      if (snoozedUntil === undefined || item.snoozedUntil === null) return decision;
      return withSequel(core, item, decision, (changes) =>
        changes.moveHolds(item.id, "snooze", snoozedUntil ?? undefined),
      );
    },
    {
      names: { ...names, includeFinished: "finished" },
      examples: [
        "parser --priority critical --add-label urgent",
        "parser --snooze +2h --clear due",
      ],
    },
  ),
);

export const block = transition(
  "block",
  "hold",
  "Put an item on hold",
  { ...inputs.holder, reason, cascade },
  (item, input, _, core) => {
    const decision = rules.block(item, input);
    return input.cascade ? withSequel(core, item, decision, holdDescendants(null)) : decision;
  },
);

export const unblock = transition(
  "unblock",
  "admin",
  "Lift a hold, also from the descendants that it reached",
  {
    cascade: z.boolean().optional().describe("free the descendants that it held; true by default"),
  },
  (item, input, _, core) => {
    const decision = rules.unblock(item);
    if (input.cascade === false) return decision;
    return withSequel(core, item, decision, (changes) => changes.moveHolds(item.id, "block"));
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
  async (item, input, _, core) => {
    const { status = "completed" } = input;
    if (input.cascade && status === "completed")
      refuseCascade("close", "the status cancelled or failed");
    // Closing an item that is in review is the reviewer's own decision.
    const judged = item.status === "in_review" ? item : await asConfirmedNow(core.rows, item);
    const decision = rules.close(judged, input);
    return input.cascade ? withSequel(core, item, decision, cancelDescendants) : decision;
  },
);

export const reopen = transition(
  "reopen",
  "admin",
  "Make a finished item open again",
  {},
  (item, _, __, core) => openAgain(core, item, rules.reopen(item)),
);

export const confirm = withInputArgument(
  transition(
    "confirm",
    "review",
    "Vouch for an item; the confirmation that meets its policy completes it",
    {
      owner: field.id.describe("who confirms, such as agent:b"),
      ...inputs.newEvidence.pick({ text: true, refs: true, data: true }).shape,
    },
    async (item, input, _, core) =>
      review.confirm(item, (await asConfirmedNow(core.rows, item)).confirmedBy, input, newId(core)),
  ),
);

export const reject = transition(
  "reject",
  "review",
  "Send an item in review back",
  { reason: field.reason.min(1).describe("why") },
  async (item, input, _, core) => [
    // A workflow's steps would give the same draft again.
    ...(await openAgain(core, item, rules.reject(item, input), { from: 0 })),
    ...(await tellOfRejection(core, item)),
  ],
);

/** The signal has no copy of the reason, which a redaction of the item would miss. A job's worker needs none. */
async function tellOfRejection({ rows }: Core, { id, owner, job }: Item): Promise<Decision> {
  if (owner === null || job !== undefined) return [];
  const news = { target: owner, reason: "rejected", ref: id, payload: null };
  return signal(await rows.get(mailboxes, owner), news);
}

export const escalate = transition(
  "escalate",
  "hold",
  "Tighten an item's completion policy",
  { completion: inputs.completion },
  review.escalate,
);

export const addEvidence = operation({
  name: "items.addEvidence",
  kind: "command",
  right: "comment",
  summary: "Put something on record about an item",
  args: ["id", "evidence"],
  input: inputs.address.extend({ evidence: inputs.newEvidence }),
  output: evidenceSchema,
  cli: { examples: ['parser --text "All tests pass" --author agent:a'] },
  run: async (core, input) =>
    attachEvidence(core, await loadItem(core.rows, input), input.evidence),
});

function refuseCascade(method: string, needed: string): never {
  throw new FoldworkError("invalid_input", `items.${method}: cascade: goes only with ${needed}`);
}

export async function createItem(core: Core, input: inputs.ValidItem): Promise<Item> {
  const ripple = new Ripple(core);
  const id = await addItem(core, ripple, input);
  await ripple.finish();
  return ripple.item(id);
}

/** Gives its id. It is not announced as ready until the ripple finishes. */
export async function addItem(
  core: Core,
  ripple: Ripple,
  input: inputs.ValidItem,
): Promise<string> {
  const id = await idFor(core, input);
  const salt = input.id === undefined && input.idPrefix === undefined ? undefined : core.salt;
  const group = input.group === undefined ? await groupOfParents(core, input) : input.group;
  await core.emit(fieldRules.create(id, { ...input, salt, group }, await core.rows.get(items, id)));
  ripple.touch(id);
  const links = edgesOf(id, input);
  if (links.length > 0) await core.rows.preload(links.flatMap(rowsAlong));
  // Nothing waits on a new item yet, so only a parent beside another edge can close a loop.
  for (const edge of links) {
    const isSafe = edge.from !== edge.to && (edge.kind === "blocks" || links.length === 1);
    await addEdge(core, ripple, edge, isSafe);
  }
  return id;
}

/** That of the first parent that has one, so that splitting an item does not escape its limits. */
async function groupOfParents(
  { rows }: Core,
  input: inputs.ValidItem,
): Promise<string | undefined> {
  for (const id of input.parent ?? []) {
    const group = (await rows.get(items, id))?.group;
    if (group !== undefined) return group;
  }
  return undefined;
}

/** The rows that making an item reads, as far as its input names them. */
export function rowsForNew(input: Pick<inputs.ValidItem, "id" | "idPrefix">): RowName[] {
  const { id, idPrefix = id && splitNumberedId(id)?.prefix } = input;
  const names: RowName[] = id === undefined ? [] : [[items, id]];
  return idPrefix ? [...names, [itemNumbers, idPrefix]] : names;
}

/** Makes an item of each input, and gives them as they stand at the end. A refusal names the entry. */
export async function inBatch<Input>(
  core: Core,
  inputs: readonly Input[],
  add: (ripple: Ripple, input: Input) => Promise<string>,
): Promise<readonly Item[]> {
  const ripple = new Ripple(core);
  const ids: string[] = [];
  for (const [index, input] of inputs.entries()) {
    ids.push(await add(ripple, input).catch(atEntry(index)));
  }
  await ripple.finish();
  const made: Item[] = [];
  for (const id of ids) made.push(await ripple.item(id));
  return made;
}

export async function idFor(core: Core, { id, idPrefix }: inputs.ValidItem): Promise<string> {
  if (idPrefix === undefined) return id ?? newKey(core, items);
  const numbers = await core.rows.get(itemNumbers, idPrefix);
  return checkId(`${idPrefix}-${(numbers?.last ?? 0) + 1}`, "the id made from idPrefix");
}

export function edgesOf(id: string, { blockedBy = [], parent = [] }: inputs.ValidItem): Link[] {
  return [
    ...[...new Set(blockedBy)].map((from): Link => ({ kind: "blocks", from, to: id })),
    ...[...new Set(parent)].map((to): Link => ({ kind: "parent", from: id, to })),
  ];
}

export async function attachEvidence(
  core: Core,
  item: Item,
  input: inputs.ValidEvidence,
  createdAt?: string,
): Promise<Evidence> {
  const id = input.id ?? newId(core);
  const existing = await core.rows.get(evidence, [item.id, id]);
  await core.emit(rules.addEvidence(item, { ...input, id }, existing, createdAt));
  return found(await core.rows.get(evidence, [item.id, id]), "evidence", id);
}

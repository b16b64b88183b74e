// The issue-tracker operations: comments, search, and reports on a backlog.

import { field, itemStatuses, limits } from "@foldwork/events";
import type { Item, Positioned } from "@foldwork/projections";
import { evidenceSchema, itemSchema, Pager, text, titled, whole } from "@foldwork/projections";
import { z } from "zod";
import { operation, query } from "../../kernel/operation.ts";
import { pageOf, statusFilter } from "../../kernel/query.ts";
import { activityOf, activitySchema } from "./activity.ts";
import { loadItem } from "./change.ts";
import { attachEvidence } from "./commands.ts";
import { graphOf, graphSchema, maxNodes } from "./graph.ts";
import { address } from "./inputs.ts";
import { byUnblocking, longestChainUnder } from "./leverage.ts";
import { claimer, readyFilter } from "./ready.ts";
import { changesSchema, changesSince } from "./recent.ts";
import { treeOf, treeSchema } from "./tree.ts";
import { idEndingIn, itemsWithWords } from "./words.ts";

const byId = z.strictObject({ id: field.id });
const { labels, under, skills } = readyFilter.shape;

export const comment = operation({
  name: "items.comment",
  kind: "command",
  right: "comment",
  subject: "item",
  binding: "addEvidence",
  holderMay: true,
  summary: "Leave a note on an item",
  args: ["id", "text"],
  input: address.extend({
    text: z.string().regex(/\S/, "must not be empty").describe("what it says"),
    author: field.id.optional().describe("who says it"),
  }),
  output: evidenceSchema,
  cli: { examples: ['parser "All tests pass" --author agent:a', "parser < result.md"] },
  async run(ctx, { text, author = null, ...address }) {
    const note = { id: undefined, kind: "comment", text, author, refs: [], data: null };
    return attachEvidence(ctx, await loadItem(ctx.rows, address), note);
  },
});

export const search = query({
  name: "items.search",
  summary: "Find items by words in their titles, descriptions and comments",
  args: ["words"],
  input: z.strictObject({
    words: z.string().max(1000).describe("each must begin a word of the item"),
    status: statusFilter(itemStatuses).optional(),
    labels,
    ...field.page,
  }),
  output: pageOf(itemSchema),
  cli: { examples: ["lease timeout", "parser --status completed"] },
  run(rows, input) {
    const pager = new Pager("search", input);
    return pager.take(itemsWithWords(rows, input, pager.after), ({ row }) => row);
  },
});

export const resolve = query({
  name: "items.resolve",
  summary: "Find the one item whose id has this suffix",
  args: ["ending"],
  input: z.strictObject({ ending: field.id.describe("an id, or its last characters") }),
  output: text.optional(),
  run: (rows, { ending }) => idEndingIn(rows, ending),
});

export const tree = query({
  name: "items.tree",
  summary: "Show an item's descendants, and how far they have come",
  args: ["id"],
  input: byId.extend({ depth: field.seq.optional().describe("how many levels to list") }),
  output: treeSchema,
  cli: { examples: ["release --depth 2"] },
  run: (rows, { id, depth = Number.POSITIVE_INFINITY }) => treeOf(rows, id, depth),
});

export const around = query({
  name: "items.around",
  summary: "Show some items, their neighbours and the edges among them",
  args: ["ids"],
  input: z.strictObject({
    ids: field.listOf(field.id, maxNodes),
    depth: field.seq.optional().describe("add the items within this many edges; none by default"),
  }),
  output: graphSchema,
  run: (rows, { ids, depth = 0 }) => graphOf(rows, ids, depth),
});

export const activity = query({
  name: "items.activity",
  summary: "Show the recent throughput and waiting times, and the ready work that nobody takes",
  input: z.strictObject({
    windowMs: field.durationMs
      .min(60_000)
      .max(366 * 86_400_000)
      .optional()
      .describe("how far to look back; an hour by default"),
  }),
  output: activitySchema,
  run: (rows, { windowMs = 3_600_000 }) => activityOf(rows, windowMs),
});

export const unblocking = query({
  name: "items.unblocking",
  searchesItems: true,
  summary: "List the ready items by how much live work waits for each",
  input: z.strictObject({ labels, under, skills, owner: claimer, ...field.page }),
  output: pageOf(titled("Unblocking", { item: itemSchema, unblocks: whole })),
  cli: { examples: ["--limit 5", "--under release"] },
  run(rows, input) {
    const pager = new Pager("unblocking", input);
    return pager.take(byUnblocking(rows, input, pager.after), ({ row, unblocks }) => ({
      item: row,
      unblocks,
    }));
  },
});

export const longestChain = query({
  name: "items.longestChain",
  summary: "List the most live descendants that must be done one after another",
  args: ["id"],
  input: byId.extend(field.page),
  output: pageOf(itemSchema),
  async run(rows, input) {
    const pager = new Pager("chain", input, /^\d{1,15}$/);
    const chain = await longestChainUnder(rows, (await loadItem(rows, input)).id);
    async function* hits(): AsyncGenerator<Positioned & { item: Item }> {
      for (const [at, id] of [...chain.entries()].slice(Number(pager.after ?? 0))) {
        const item = await loadItem(rows, { id });
        yield { position: String(at + 1), item, bytes: JSON.stringify(item).length };
      }
    }
    return pager.take(hits(), ({ item }) => item);
  },
});

export const changes = query({
  name: "items.changes",
  summary: "Say what was made, finished, stuck or newly ready since some point",
  input: z.strictObject({
    since: z
      .union([field.seq, field.time], "must be a seq or an ISO time")
      .describe("after this seq, or from this time on"),
    limit: field.page.limit.describe("the most to list of each kind"),
  }),
  output: changesSchema,
  cli: { examples: ["--since 1d", "--since 1200"] },
  run: (rows, { since, limit = limits.defaultPage }) => changesSince(rows, since, limit),
});

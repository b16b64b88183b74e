import { bindingStatuses, field } from "@foldwork/events";
import {
  type Binding,
  bindingSchema,
  bindings,
  type Page,
  type Rows,
  reachOf,
} from "@foldwork/projections";
import { z } from "zod";
import { found } from "../../kernel/checks.ts";
import { query } from "../../kernel/operation.ts";
import {
  byStatus,
  isWide,
  listOptions,
  listRows,
  pageOf,
  statusFilter,
} from "../../kernel/query.ts";
import { asOfNow } from "../bindings/lapses.ts";
import type { BindingFilter } from "./api.ts";
import { contextOf, contextSchema } from "./context.ts";

const byId = z.strictObject({ id: field.id });
const listQuery = listOptions.extend({
  target: field.id.optional().describe("only those of this target"),
  itemId: field.id.optional().describe("only those on this item"),
  status: statusFilter(bindingStatuses).default([...bindingStatuses]),
});

export const get = query({
  name: "attention.get",
  summary: "Show a binding",
  args: ["id"],
  input: byId,
  output: bindingSchema.optional(),
  reads: ({ id }) => [[bindings, id]],
  async run(rows, { id }) {
    const stored = await rows.get(bindings, id);
    return stored?.pausedUntil ? (await asOfNow(rows))(stored) : stored;
  },
});

export const list = query({
  name: "attention.list",
  summary: "List bindings, oldest first",
  input: listQuery,
  output: pageOf(bindingSchema),
  cli: { names: { itemId: "item" }, defaults: { status: ["active", "paused"] } },
  run: listBindings,
});

export const context = query({
  name: "attention.context",
  summary: "Show what a binding's target needs to know, and a text for a prompt",
  args: ["id"],
  input: byId,
  output: contextSchema,
  run: async (rows, input) =>
    contextOf(rows, found(await get.run(rows, input), "binding", input.id)),
});

async function listBindings(
  rows: Rows,
  filter: z.output<typeof listQuery>,
): Promise<Page<Binding>> {
  const { target, itemId, status } = filter;
  const current = await asOfNow(rows, reachOf(rows, filter));
  const stored = status.includes("active") ? [...status, "paused"] : status;
  const [index, ...prefix] = indexFor(filter);
  const page = await listRows(
    rows,
    bindings,
    filter,
    byStatus(index, stored, ...prefix),
    (row) =>
      status.includes(current(row).status) &&
      (target ?? row.target) === row.target &&
      (itemId ?? row.itemId) === row.itemId,
  );
  return { ...page, rows: page.rows.map(current) };
}

function indexFor({ target, itemId, ...reach }: BindingFilter): [string, ...string[]] {
  if (isWide(reach)) return ["status"];
  if (itemId !== undefined) return ["item", itemId];
  return target === undefined ? ["status"] : ["target", target];
}

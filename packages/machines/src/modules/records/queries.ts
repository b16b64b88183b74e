import { field, recordStream } from "@foldwork/events";
import {
  countRealms,
  isBounded,
  naturalOrder,
  reachOf,
  recordKey,
  recordSchema,
  type Selection,
  text,
  whole,
} from "@foldwork/projections";
import { type Operation, query } from "../../kernel/operation.ts";
import { historyOf, historySchema, listRows, pageOf } from "../../kernel/query.ts";
import { listQuery, selection } from "../projections/queries.ts";
import type { ParentOptions } from "./api.ts";
import { addressInput, nextId, parentInput, requireParent } from "./commands.ts";
import type { Family } from "./define.ts";

const parent = field.id.nullish().describe("only those of this parent");
const oneSelectorMessage =
  "select by parent, or by an index with equals and bounds; an index can hold the parent";
const historyQuery = addressInput.extend(field.page);
const recordsQuery = listQuery.extend({ parent }).refine(hasOneSelector, oneSelectorMessage);
const countQuery = selection.extend({ parent }).refine(hasOneSelector, oneSelectorMessage);

export function recordQueries(family: Family): Record<string, Operation> {
  const named = (method: string): string => `records.${family.name}.${method}`;
  return {
    get: query({
      name: named("get"),
      summary: "Show a record",
      args: ["id"],
      input: addressInput,
      output: recordSchema.optional(),
      reads: (input) => [[family.rows, recordKey(input)]],
      run(rows, input) {
        requireParent(family, input.parent);
        return rows.get(family.rows, recordKey(input));
      },
    }),
    peekId: query({
      name: named("peekId"),
      summary: "Show the id that the next record would get",
      input: parentInput,
      output: text,
      run(rows, { parent }) {
        requireParent(family, parent);
        return nextId(rows, family, parent);
      },
    }),
    history: query({
      name: named("history"),
      summary: "List a record's events, oldest first",
      args: ["id"],
      input: historyQuery,
      output: historySchema,
      run(rows, input) {
        requireParent(family, input.parent);
        return historyOf(rows, recordStream(family.name, input), input);
      },
    }),
    list: query({
      name: named("list"),
      summary: "List records, in the order of an index or by parent and id",
      input: recordsQuery,
      output: pageOf(recordSchema),
      run: (rows, input) =>
        listRows(rows, family.rows, input, [
          { ...rangeOf(input), descending: input.order === "desc" },
        ]),
    }),
    count: query({
      name: named("count"),
      summary: "Count records",
      input: countQuery,
      output: whole,
      run: (rows, input) =>
        countRealms(rows, family.rows, { ...rangeOf(input), reach: reachOf(rows, input) }),
    }),
  };
}

function rangeOf(filter: Selection & ParentOptions): Selection {
  if (filter.index !== undefined) return filter;
  return { index: naturalOrder, equals: filter.parent === undefined ? [] : [filter.parent] };
}

function hasOneSelector(filter: Selection & ParentOptions): boolean {
  if (filter.index !== undefined) return filter.parent === undefined;
  return filter.equals === undefined && !isBounded(filter);
}

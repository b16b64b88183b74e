// The queries on a user-defined projection.

import { field, type Json } from "@foldwork/events";
import {
  type AnyProjection,
  checkKey,
  definitionOf,
  type Hit,
  type Key,
  type KeyedRow,
  type KeyPart,
  Pager,
  type RowFault,
  reachOf,
  type Tuple,
  text,
  titled,
  whole,
} from "@foldwork/projections";
import { z } from "zod";
import { type Operation, query } from "../../kernel/operation.ts";
import { listOptions, order, pageOf } from "../../kernel/query.ts";
import { rowsWithWords } from "./search.ts";

const part = z.unknown().optional() as z.ZodType<KeyPart | undefined>;

export const selection = z.strictObject({
  index: z.string().optional().describe("the index to go by, in place of the key"),
  equals: (z.unknown() as z.ZodType<Tuple>).optional().describe("the first parts of the tuple"),
  gt: part.describe("the next part is above this"),
  gte: part.describe("the next part is at least this"),
  lt: part.describe("the next part is below this"),
  lte: part.describe("the next part is at most this"),
  ...field.reach,
});
const ordered = selection.extend({ ...field.page, order });
export const listQuery = ordered.extend({ skipFaults: listOptions.shape.skipFaults });
const groupsQuery = ordered.extend({ index: z.string().describe("a counted index") });

const searchQuery = z.strictObject({
  words: z.string().max(1000).describe("each must begin a word of the row"),
  ...field.page,
});
const keySchema = z.unknown().meta({ anyOf: [{ type: "string" }, { type: "array" }] });
const getQuery = z.strictObject({ key: keySchema });
const rowsOutput = pageOf(
  titled("KeyedRow", {
    key: keySchema,
    row: field.storedJson,
    realm: text.optional(),
    namespace: text.optional(),
  }),
);
const groupsOutput = pageOf(titled("Group", { key: z.unknown(), count: whole }));

export function projectionOperations(projection: AnyProjection): Record<string, Operation> {
  const { name } = definitionOf(projection);
  const named = (method: string): string => `projections.${name}.${method}`;
  const keyIn = ({ key }: { key: unknown }): Key => checkKey(key, `a key of ${name}`, "lookup");
  return {
    get: query({
      name: named("get"),
      summary: "Show a row of your own projection",
      args: ["key"],
      input: getQuery,
      output: z.unknown(),
      reads: (input) => [[projection, keyIn(input)]],
      run: (rows, input) => rows.get(projection, keyIn(input)),
    }),
    list: query({
      name: named("list"),
      summary: "List its rows, in the order of an index or of their keys",
      input: listQuery,
      output: rowsOutput,
      run(rows, options) {
        const pager = new Pager(`${name}.${options.index ?? ""}`, options);
        const reach = reachOf(rows, options);
        const faults: RowFault[] | undefined = options.skipFaults ? [] : undefined;
        const descending = options.order === "desc";
        const show = ({ key, row, realm, namespace }: Hit<Json>): KeyedRow<Json, Key> =>
          reach === "namespace" ? { key, row } : { key, row, realm, namespace };
        const hits = rows.scan(projection, {
          ...options,
          ...pager.scan,
          reach,
          descending,
          faults,
        });
        return pager.take(hits, show, faults);
      },
    }),
    search: query({
      name: named("search"),
      summary: "Find its rows by words, best match first",
      args: ["words"],
      input: searchQuery,
      output: rowsOutput,
      run(rows, input) {
        const pager = new Pager(`${name}.search`, input);
        return pager.take(
          rowsWithWords(rows, projection, input.words, pager.after),
          ({ key, row }) => ({ key, row }),
        );
      },
    }),
    count: query({
      name: named("count"),
      summary: "Count the entries that match",
      input: selection,
      output: whole,
      run: (rows, options) => rows.count(projection, { ...options, reach: reachOf(rows, options) }),
    }),
    groups: query({
      name: named("groups"),
      summary: "List each value of the next part of a counted index, with its count",
      input: groupsQuery,
      output: groupsOutput,
      run(rows, options) {
        const pager = new Pager(`${name}.${options.index}.groups`, options);
        const reach = reachOf(rows, options);
        const descending = options.order === "desc";
        const groups = rows.groups(projection, { ...options, ...pager.scan, reach, descending });
        return pager.take(groups, ({ key, count }) => ({ key, count }));
      },
    }),
  };
}

import {
  checkId,
  FoldworkError,
  field,
  isJsonObject,
  type Json,
  propertiesOf,
  type RecordAddress,
  type RecordEnd,
  RecordReserved,
  toJson,
  validateNow,
} from "@foldwork/events";
import {
  collect,
  endDigest,
  type RowName,
  type Rows,
  recordKey,
  recordLinks,
  recordSchema,
  type StoredRecord,
} from "@foldwork/projections";
import { z } from "zod";
import { type RevisionOptions, requireRevision } from "../../kernel/checks.ts";
import type { CommandContext } from "../../kernel/command-context.ts";
import { first } from "../../kernel/due.ts";
import { type Operation, operation } from "../../kernel/operation.ts";
import { loadItem } from "../items/change.ts";
import type { Family } from "./define.ts";
import * as rules from "./rules.ts";

export const parentInput = z.strictObject({
  parent: field.id.nullable().default(null).describe("whose record it is"),
});
export const addressInput = parentInput.extend({ id: field.id });
const subject = addressInput.extend({ expectedRevision: field.expectedRevision });

const times = {
  createdAt: field.time.optional().describe("when it was made, if it moves in from elsewhere"),
  updatedAt: field.time.optional().describe("when it last changed there; createdAt by default"),
};

/** Accepts any data. The family's own schema validates it, and decides whether it is optional. */
const data = z.unknown().optional() as z.ZodType<Json>;

type Subject = RecordAddress & RevisionOptions;
type Write = Subject & { data: Json; createdAt?: string; updatedAt?: string };

export function recordCommands(family: Family): Record<string, Operation> {
  const reads = (input: Subject): RowName[] => [[family.rows, recordKey(input)]];
  const common = { exposure: "usersSchema", kind: "command", right: "admin" } as const;
  const named = (method: string): string => `records.${family.name}.${method}`;
  const check = <Input extends { data: Json }>(input: Input): Input => ({
    ...input,
    data: checked(family, input.data),
  });
  return {
    create: operation({
      ...common,
      name: named("create"),
      summary: "Create a record, under your id or the next numbered one",
      args: ["data"],
      input: subject.extend({
        id: field.id.optional().describe("its id; the next numbered one by default"),
        data,
        ...times,
      }),
      check,
      output: recordSchema,
      async run(ctx, input) {
        const record = {
          ...input,
          id: input.id ?? (await nextId(ctx.rows, family, input.parent)),
        };
        if (!(await load(ctx.rows, family, record))) return write(ctx, family, record, undefined);
        const message = `${rules.name(family.name, record)} already exists`;
        throw new FoldworkError("conflict", message, { id: record.id });
      },
    }),
    createIfAbsent: operation({
      ...common,
      name: named("createIfAbsent"),
      summary: "Create a record, or leave the one that is there",
      args: ["id", "data"],
      input: subject.extend({ data, ...times }),
      check,
      output: z.object({ record: recordSchema, created: z.boolean() }),
      async run(ctx, input) {
        const existing = await load(ctx.rows, family, input);
        return {
          record: existing ?? (await write(ctx, family, input, undefined)),
          created: !existing,
        };
      },
    }),
    reserveId: operation({
      ...common,
      name: named("reserveId"),
      summary: "Take the next numbered id, for a record that is made later",
      input: parentInput,
      output: z.string(),
      async run(ctx, { parent }) {
        requireParent(family, parent);
        await ownerOf(ctx.rows, family, parent);
        const id = await nextId(ctx.rows, family, parent);
        await ctx.emit([RecordReserved.of({ family: family.name, parent, id })]);
        return id;
      },
    }),
    put: operation({
      ...common,
      name: named("put"),
      summary: "Create a record, or replace its data",
      args: ["id", "data"],
      input: subject.extend({ data }),
      check,
      output: recordSchema,
      reads,
      run: async (ctx, input) => write(ctx, family, input, await load(ctx.rows, family, input)),
    }),
    patch: operation({
      ...common,
      name: named("patch"),
      summary: "Replace some top-level fields of a record",
      args: ["id", "changes"],
      input: patchInput,
      output: z.object({ record: recordSchema, unchanged: z.boolean() }),
      reads,
      async run(ctx, input) {
        const existing = await loadExisting(ctx.rows, family, input);
        const data = checked(family, {
          ...propertiesOf(existing.data),
          ...propertiesOf(input.changes),
        });
        const record = await write(ctx, family, { ...input, data }, existing);
        return { record, unchanged: record.revision === existing.revision };
      },
    }),
    remove: operation({
      ...common,
      name: named("remove"),
      summary: "Remove a record that no other refers to",
      args: ["id"],
      input: subject,
      output: recordSchema,
      reads,
      async run(ctx, input) {
        const record = await loadExisting(ctx.rows, family, input);
        const end = endOf(family, record);
        const link = await first(
          ctx.rows.scan(recordLinks, { equals: [endDigest(end)], expected: 1 }),
        );
        await ctx.emit(rules.remove(family, record, link?.row.from));
        await ctx.emit(rules.relink(end, await linksFrom(ctx.rows, end), []));
        return record;
      },
    }),
  };
}

export async function nextId(rows: Rows, family: Family, parent: string | null): Promise<string> {
  const { idPrefix, numbers } = family;
  const id = `${idPrefix}-${((await rows.get(numbers, [parent, idPrefix]))?.last ?? 0) + 1}`;
  if (/-\d{1,15}$/.test(id)) return id;
  throw new FoldworkError(
    "limit_exceeded",
    `the numbers after ${idPrefix}- are used up; give an id`,
  );
}

export function requireParent(family: Family, parent: string | null): void {
  if (parent !== null || !family.belongsTo) return;
  throw new FoldworkError(
    "invalid_input",
    `each ${family.name} belongs to ${family.belongsTo === "item" ? "an item" : `one ${family.belongsTo.name}`}; give its id as parent`,
  );
}

const patchInput = subject.extend({
  changes: field.json.refine(isJsonObject, "must be an object"),
});

/** Loads a record and checks `expectedRevision`. A record that does not exist has revision 0. */
async function load(rows: Rows, family: Family, input: Subject): Promise<StoredRecord | undefined> {
  requireParent(family, input.parent);
  const record = await rows.get(family.rows, recordKey(input));
  requireRevision(rules.name(family.name, input), record?.revision ?? 0, input.expectedRevision);
  return record;
}

async function loadExisting(rows: Rows, family: Family, input: Subject): Promise<StoredRecord> {
  const record = await load(rows, family, input);
  if (record) return record;
  throw new FoldworkError("not_found", `there is no ${rules.name(family.name, input)}`, {
    id: input.id,
  });
}

async function write(
  ctx: CommandContext,
  family: Family,
  input: Write,
  existing: StoredRecord | undefined,
): Promise<StoredRecord> {
  const { rows } = ctx;
  const { id, parent, data, createdAt, updatedAt } = input;
  if (updatedAt !== undefined && (createdAt === undefined || updatedAt < createdAt))
    throw new FoldworkError("invalid_input", "updatedAt: needs a createdAt that is no later");
  const decision = rules.write(family, input, data, existing);
  if (existing && decision.length === 0) return existing;
  const owner = await ownerOf(rows, family, parent);
  await ctx.emit(decision);
  if (owner.length > 0 || family.references.length > 0) {
    const end = endOf(family, { id, parent });
    const before = existing ? await linksFrom(rows, end) : [];
    await ctx.emit(
      rules.relink(end, before, [...owner, ...(await resolve(rows, family, parent, data))]),
    );
  }
  return loadExisting(rows, family, { id, parent });
}

/**
 * Throws unless a record's parent exists. If the parent is a record, returns it as a reference,
 * which prevents its removal.
 */
async function ownerOf(
  rows: Rows,
  { belongsTo }: Family,
  parent: string | null,
): Promise<RecordEnd[]> {
  if (!belongsTo || parent === null) return [];
  if (belongsTo !== "item")
    return [endOf(belongsTo, await loadExisting(rows, belongsTo, { id: parent, parent: null }))];
  await loadItem(rows, { id: parent });
  return [];
}

/**
 * Finds the records that `data` refers to, or throws. An id means a record with the same parent or,
 * failing that, a record without a parent.
 */
async function resolve(
  rows: Rows,
  family: Family,
  parent: string | null,
  data: Json,
): Promise<RecordEnd[]> {
  const ends: RecordEnd[] = [];
  for (const [key, other] of family.references) {
    for (const id of rules.referencedIds(data, key)) {
      checkId(id, `the id in ${key}`);
      const record =
        (await rows.get(other.rows, [parent, id])) ?? (await rows.get(other.rows, [null, id]));
      if (!record) {
        const message = `${key}: there is no ${rules.name(other.name, { id, parent: null })}`;
        throw new FoldworkError("not_found", message, { field: key, id });
      }
      ends.push(endOf(other, record));
    }
  }
  return ends;
}

async function linksFrom(rows: Rows, end: RecordEnd): Promise<RecordEnd[]> {
  const links = await collect(rows.scan(recordLinks, { index: "from", equals: [endDigest(end)] }));
  return links.map(({ row }) => row.to);
}

function endOf({ name }: Family, { id, parent }: RecordAddress): RecordEnd {
  return { family: name, parent, id };
}

function checked({ name, schema }: Family, data: unknown): Json {
  const what = `the data of a ${name}`;
  return toJson(validateNow(schema, data, what), what);
}

// Tries rows against a table's constraints without writing, so that it works on a standby. The
// catalog gives each constraint as an expression, which is evaluated over a list of values that has
// the table's columns.
import type { TableTrial, Verdict } from "@foldwork/engine/port";
import { isFoldworkError, messageOf, propertyOf } from "@foldwork/events";
import { DrizzleQueryError, getTableColumns, is, SQL, sql } from "drizzle-orm";
import type { PgDialect, PgTable } from "drizzle-orm/pg-core";

type Row = Readonly<Record<string, unknown>>;

interface Db {
  execute(query: SQL): Promise<unknown>;
}

interface Attribute {
  /** The column's name, always quoted. */
  readonly name: string;
  readonly type: string;
  readonly isRequired: boolean;
  readonly hasDefault: boolean;
  readonly maxLength: number | null;
}

interface Rule {
  readonly name: string;
  /** A `unique` rule gives the row's values in the index. Any other is true for a row that breaks it. */
  readonly kind: "check constraint" | "foreign key" | "unique";
  readonly expression: string;
}

// A cast would cut a long text short where an insert refuses it, so lengths are checked apart.
const attributesOf = (table: SQL): SQL => sql`
  select '"' || attname || '"' as name, attnotnull as "isRequired", atthasdef or attidentity <> '' as "hasDefault",
    format_type(atttypid, case when is_text then -1 else atttypmod end) as type,
    case when is_text and atttypmod > 0 then atttypmod - 4 end as "maxLength"
  from pg_attribute, lateral (select atttypid in ('varchar'::regtype, 'bpchar'::regtype) as is_text) kind
  where attrelid = ${table} and attnum > 0 and not attisdropped order by attnum`;

const rulesOf = (table: SQL, skipped: readonly string[]): SQL => sql`
  select conname::text as name, 'check constraint' as kind, format('not (%s)', pg_get_expr(conbin, conrelid)) as expression
  from pg_constraint where conrelid = ${table} and contype = 'c'
  union all
  select conname::text, 'foreign key', (
    select format('row(%s) is not null and not exists (select from %s parent where %s)',
      string_agg(format('candidate.%I', own.attname), ', '), confrelid::regclass,
      string_agg(format('parent.%I = candidate.%I', theirs.attname, own.attname), ' and '))
    from unnest(conkey, confkey) pair (a, b)
    join pg_attribute own on (own.attrelid, own.attnum) = (conrelid, a)
    join pg_attribute theirs on (theirs.attrelid, theirs.attnum) = (confrelid, b))
  from pg_constraint join pg_class parent on parent.oid = confrelid join pg_namespace space on space.oid = relnamespace
  where conrelid = ${table} and contype = 'f' and not array[relname::text, nspname || '.' || relname] && ${sql.param(skipped)}::text[]
  union all
  select relname::text, 'unique',
    format('case when (%s) and %s is not null then %2$s::text end', coalesce(pg_get_expr(indpred, indrelid), 'true'),
      (select format('row(%s)', string_agg(pg_get_indexdef(indexrelid, part, true), ', ')) from generate_series(1, indnkeyatts) part))
  from pg_index join pg_class on oid = indexrelid where indrelid = ${table} and indisunique`;

export async function beginTrial(
  table: PgTable,
  db: Db,
  dialect: PgDialect,
  skipped: readonly string[],
): Promise<TableTrial> {
  const select = async <Found>(query: SQL): Promise<Found[]> =>
    propertyOf(await db.execute(query), "rows") as Found[];
  const oid = sql`${dialect.sqlToQuery(sql`${table}`).sql}::regclass`;
  const attributes = await select<Attribute>(attributesOf(oid));
  const rules = await select<Rule>(rulesOf(oid, skipped));
  // Drizzle's "indexes" mode writes a column without its table's name.
  const columns = new Map(
    Object.entries(getTableColumns(table)).map(([field, column]) => [
      dialect.sqlToQuery(sql`${column}`, "indexes").sql,
      { field, column },
    ]),
  );

  /** The value that an insert would send, or `undefined` if the database would choose it. */
  function sent(row: Row, { name }: Attribute): SQL | undefined {
    const { field = "", column } = columns.get(name) ?? {};
    const value =
      row[field] === undefined ? (column?.defaultFn ?? column?.onUpdateFn)?.() : row[field];
    if (value === undefined) return undefined;
    return is(value, SQL) ? value : sql`${sql.param(value, column)}`;
  }

  const tests = [
    ...attributes
      .filter(({ maxLength }) => maxLength !== null)
      .map(({ name, maxLength }) => ({
        expression: `char_length(rtrim(${name})) > ${maxLength}`,
        refusal: `column ${name} holds at most ${maxLength} characters`,
      })),
    ...rules
      .filter(({ kind }) => kind !== "unique")
      .map(({ name, kind, expression }) => ({
        expression,
        refusal: `it violates ${kind} "${name}"`,
      })),
  ];
  const indexes = rules.filter(({ kind }) => kind === "unique");
  const listOf = (some: readonly { expression: string }[], type: string): SQL =>
    sql.raw(`array[${some.map(({ expression }) => expression)}]::${type}[]`);

  function missingIn(row: Row): string | undefined {
    const missing = attributes.find(
      (one) =>
        one.isRequired &&
        (row[columns.get(one.name)?.field ?? ""] === null || (!one.hasDefault && !sent(row, one))),
    );
    return missing && `column ${missing.name} must not be null`;
  }

  async function add(rows: readonly Row[]): Promise<Verdict[]> {
    const tuples = rows.map(
      (row, place) =>
        sql`(${sql.raw(String(place))}, ${sql.join(
          attributes.map(
            (one) => sql`cast(${sent(row, one) ?? sql`null`} as ${sql.raw(one.type)})`,
          ),
          sql`, `,
        )})`,
    );
    try {
      const found = await select<{ broken: (boolean | null)[]; keys: (string | null)[] }>(sql`
        select ${listOf(tests, "boolean")} as broken, ${listOf(indexes, "text")} as keys
        from (values ${sql.join(tuples, sql`, `)}) candidate (foldwork_place, ${sql.raw(attributes.map(({ name }) => name).join())})
        order by foldwork_place`);
      return found.map(({ broken, keys }, place) => ({
        refusal: missingIn(rows[place] ?? {}) ?? tests[broken.indexOf(true)]?.refusal,
        unique: indexes.flatMap(({ name }, at) =>
          keys[at] ? { index: name, values: keys[at] } : [],
        ),
      }));
    } catch (thrown) {
      const error = thrown instanceof DrizzleQueryError ? thrown.cause : thrown;
      // Classes 22 and 23 are the errors of values and of a domain's constraints.
      if (isFoldworkError(error) || !/^2[23]/.test(String(propertyOf(error, "code")))) throw error;
      if (rows.length === 1) return [{ refusal: messageOf(error) }];
      const half = rows.length >> 1;
      return [...(await add(rows.slice(0, half))), ...(await add(rows.slice(half)))];
    }
  }

  return { add, close() {} };
}

import type { BetterSQLite3Database } from "drizzle-orm/better-sqlite3";

export type Db = BetterSQLite3Database;

/** The part of a prepared Drizzle query that is used here. */
interface Prepared {
  run(values?: Record<string, unknown>): unknown;
  values(values?: Record<string, unknown>): unknown;
}

/** Prepares each statement at its first use. Building one costs many times what running it does. */
export class Statements {
  readonly #prepared = new Map<string, Prepared>();

  run(name: string, build: () => { prepare(): Prepared }, values?: object): void {
    this.#get(name, build).run(values as Record<string, unknown>);
  }

  /** Rows as arrays, in the order of the selected columns, which spares Drizzle's mapping. */
  rows<Row extends unknown[]>(
    name: string,
    build: () => { prepare(): Prepared },
    values?: object,
  ): Row[] {
    return this.#get(name, build).values(values as Record<string, unknown>) as Row[];
  }

  #get(name: string, build: () => { prepare(): Prepared }): Prepared {
    let prepared = this.#prepared.get(name);
    if (!prepared) {
      prepared = build().prepare();
      this.#prepared.set(name, prepared);
    }
    return prepared;
  }
}

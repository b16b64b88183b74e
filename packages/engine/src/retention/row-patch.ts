import { type Event, isJsonObject, type Json, sameJson } from "@foldwork/events";
import { type Definition, fold, type RowStep, replace, stepsOf } from "@foldwork/projections";
import { decodeForFold } from "../log/codec.ts";
import type { StoredEvent } from "../store/port.ts";
import type { WriteScope } from "../write/write-scope.ts";
import { setRows } from "./forgetting.ts";
import type { Replacement } from "./rewrite.ts";

/**
 * Applies a stream's redaction to the built-in rows. It folds that stream alone twice, before and
 * after redaction. A stored field that equals the first result came from this stream, and is set to
 * the second. This is enough because other streams add nothing to these rows that redaction
 * changes.
 */
export class RowPatch {
  readonly #definitions: readonly Definition[];
  readonly #rows = new Map<Definition, Map<string, { step: RowStep; old?: Json; next?: Json }>>();

  constructor(definitions: readonly Definition[]) {
    this.#definitions = definitions;
  }

  get isEmpty(): boolean {
    return this.#rows.size === 0;
  }

  add(stored: StoredEvent, replacement: Replacement | undefined): void {
    const definitions = this.#definitions.filter(({ reducers }) => reducers.has(stored.type));
    if (definitions.length === 0) return;
    const old = decodeForFold(stored);
    const next: Event = replacement ? decodeForFold({ ...stored, ...replacement }) : old;
    for (const definition of definitions) {
      const rows = this.#rows.get(definition) ?? new Map();
      this.#rows.set(definition, rows);
      for (const [side, event] of [
        ["old", old],
        ["next", next],
      ] as const) {
        for (const step of stepsOf(definition, event)) {
          const row = rows.get(step.id) ?? { step };
          rows.set(step.id, { ...row, [side]: fold(definition, step, row[side]).row });
        }
      }
    }
  }

  async apply(writeScope: WriteScope): Promise<void> {
    for (const [definition, rows] of this.#rows) {
      const table = await writeScope.table(definition);
      for (const { step, old, next } of rows.values()) {
        const stored = sameJson(old, next) ? undefined : await table.get(step.id);
        if (stored === undefined) continue;
        await setRows(writeScope, definition, [step], () =>
          replace(patched(fieldsIn(stored), fieldsIn(old), fieldsIn(next))),
        );
      }
    }
  }
}

type Fields = Record<string, Json | undefined>;

const fieldsIn = (row: unknown): Fields => (isJsonObject(row) ? row : {});

function patched(stored: Fields, old: Fields, next: Fields): Json {
  const names = Object.keys({ ...old, ...next }).filter((name) =>
    sameJson(stored[name], old[name]),
  );
  return { ...stored, ...Object.fromEntries(names.map((name) => [name, next[name]])) };
}

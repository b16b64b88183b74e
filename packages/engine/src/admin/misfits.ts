import { type FoldworkError, hasCode, isBuiltInType } from "@foldwork/events";
import { decodeForFold } from "../log/codec.ts";
import { findMisfit, type RedactableLog } from "../log/misfit.ts";
import type { EventRegistry } from "../log/upcast.ts";
import type { StoredEvent } from "../store/port.ts";

/** How many examples a report gives of one problem. */
export const maxExamples = 10;

/** The stored events of one type that do not fit their definition. */
export interface Misfits {
  readonly type: string;
  /** The error of the first. */
  readonly error: FoldworkError;
  count: number;
  readonly seqs: number[];
}

/** Checks stored events against their definitions, and counts those that do not fit by their type. */
export class MisfitCounter {
  readonly #registry: EventRegistry;
  readonly #byType = new Map<string, Misfits>();

  constructor(registry: EventRegistry) {
    this.#registry = registry;
  }

  get found(): Misfits[] {
    return [...this.#byType.values()];
  }

  async check(log: RedactableLog, events: readonly StoredEvent[]): Promise<void> {
    for (const stored of events) {
      const definition = this.#registry.definitionOf(stored.type);
      // Of a built-in type, only the upcast of a family of records can fail.
      if (!definition || (isBuiltInType(stored.type) && stored.version === definition.version))
        continue;
      try {
        const checking = findMisfit(log, definition, decodeForFold(stored));
        const error = checking && (await checking);
        if (error) this.#count(definition.type, stored.seq, error);
      } catch (error) {
        // Damage is for the check of the chain, and for the fold, to report.
        if (hasCode(error, "unsupported_version")) this.#count(definition.type, stored.seq, error);
        else if (!hasCode(error, "corrupt")) throw error;
      }
    }
  }

  #count(type: string, seq: number, error: FoldworkError): void {
    const misfits = this.#byType.get(type) ?? { type, error, count: 0, seqs: [] };
    this.#byType.set(type, misfits);
    if (++misfits.count <= maxExamples) misfits.seqs.push(seq);
  }
}

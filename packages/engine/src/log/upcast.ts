import {
  defaultScope,
  type EventDefinition,
  FoldworkError,
  isBuiltInType,
  type LoggedEvent,
  namesOf,
  quote,
  type Scope,
  upcastEvent,
} from "@foldwork/events";
import type { Log } from "../store/port.ts";
import { decode } from "./codec.ts";
import { matcher } from "./filter.ts";
import type { LogRange } from "./read.ts";
import { readPages } from "./read.ts";
import { isMisplaced } from "./visibility.ts";

/** The newest known definition of each event type, which says how to upcast its old versions. */
export class EventRegistry {
  /** By each type under which their events may be stored. */
  readonly #definitions = new Map<string, EventDefinition>();
  readonly #renamed: readonly EventDefinition[];

  constructor(definitions: Iterable<EventDefinition>) {
    for (const definition of definitions) {
      const { version = 0, redact, subject } = this.#definitions.get(definition.type) ?? {};
      if (
        definition.version > version ||
        (definition.version === version &&
          ((!redact && definition.redact) || (!subject && definition.subject)))
      )
        this.#definitions.set(definition.type, definition);
    }
    this.#renamed = [...this.#definitions.values()].filter(({ formerly }) => formerly.length > 0);
    for (const definition of this.#renamed) {
      for (const name of definition.formerly) {
        const rival = this.#renamed.find(
          (other) => other !== definition && other.formerly.includes(name),
        );
        // If a type was renamed twice, its latest definition lists the one in between.
        if (rival?.formerly.includes(definition.type)) continue;
        if (rival && !definition.formerly.includes(rival.type))
          throw new FoldworkError(
            "invalid_input",
            `the events ${quote(definition.type)} and ${quote(rival.type)} were both formerly ${quote(name)}; only one can be`,
          );
        this.#definitions.set(name, definition);
      }
    }
  }

  /** The types that have a definition of the user's: their own events, and those of their records. */
  get usersTypes(): string[] {
    return [...this.#definitions.keys()].filter(
      (type) => !isBuiltInType(type) || type.startsWith("record."),
    );
  }

  /** Adds to these patterns every name of each renamed type that one of them matches. */
  withOtherNames(types: readonly string[]): readonly string[] {
    if (this.#renamed.length === 0) return types;
    const matches = matcher({ types });
    const isNamed = (type: string): boolean => matches({ type, stream: "", ...defaultScope });
    const others = this.#renamed.map(namesOf).filter((names) => names.some(isNamed));
    return [...new Set([...types, ...others.flat()])];
  }

  definitionOf(type: string): EventDefinition | undefined {
    return this.#definitions.get(type);
  }

  /**
   * Upcasts an event to its definition's version. An event that is newer than its definition * keeps its data, which the caller can detect from its `version`.
   */
  lift(event: LoggedEvent): LoggedEvent {
    const definition = this.#definitions.get(event.type);
    if (!definition) return event;
    if (event.version <= definition.version) return upcastEvent(definition, event);
    return event.type === definition.type
      ? event
      : Object.freeze({ ...event, type: definition.type });
  }

  async *stream(
    log: Log,
    range: LogRange,
    visible?: Partial<Scope>,
  ): AsyncGenerator<LoggedEvent, void> {
    for await (const page of readPages(log, { ...range, limit: 128 })) {
      for (const stored of page.events) {
        // A batch's own events get their hashes only when their transaction ends, so for
        // consistency no event here has a hash.
        const event = decode(stored.hash ? { ...stored, hash: "" } : stored);
        if (!visible || !isMisplaced(event, visible)) yield this.lift(event);
      }
    }
  }
}

import { type EventDefinition, type LoggedEvent, type Scope, upcastEvent } from "@foldwork/events";
import type { Log } from "../store/port.ts";
import { decode } from "./codec.ts";
import type { LogRange } from "./read.ts";
import { readPages } from "./read.ts";
import { isMisplaced } from "./visibility.ts";

/** The newest known definition of each event type, which says how to upcast its old versions. */
export class EventRegistry {
  readonly #definitions = new Map<string, EventDefinition>();

  constructor(definitions: Iterable<EventDefinition>) {
    for (const definition of definitions) {
      const { version = 0, redact } = this.#definitions.get(definition.type) ?? {};
      if (
        definition.version > version ||
        (definition.version === version && !redact && definition.redact)
      )
        this.#definitions.set(definition.type, definition);
    }
  }

  definitionOf(type: string): EventDefinition | undefined {
    return this.#definitions.get(type);
  }

  /**
   * Upcasts an event to its definition's version. An event that is newer than its definition is
   * returned unchanged, which the caller can detect from its `version`.
   */
  lift(event: LoggedEvent): LoggedEvent {
    const definition = this.#definitions.get(event.type);
    return definition && event.version < definition.version
      ? upcastEvent(definition, event)
      : event;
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

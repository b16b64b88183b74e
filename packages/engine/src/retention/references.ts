// Tracks the references to an item that no built-in row shows: unlinked edges, pruned bindings,
// records (whose families this engine may not know), and schedules that name the item.

import type { Event, Frozen, ScheduleFields } from "@foldwork/events";
import {
  AttentionBound,
  EdgeUnlinked,
  propertyOf,
  ScheduleCreated,
  ScheduleDeleted,
  ScheduleUpdated,
  type Scope,
} from "@foldwork/events";
import { rowId } from "@foldwork/projections";
import { decodeForFold } from "../log/codec.ts";
import { readEach } from "../log/read.ts";
import type { Log } from "../store/port.ts";

export class References {
  readonly #unlinked = new Map<string, Set<string>>();
  readonly #bindings = new Map<string, Set<string>>();
  /** How many records and schedules name each item. */
  readonly #namings = new Map<string, number>();
  /** The items that each schedule's target names. */
  readonly #targets = new Map<string, string[]>();
  #through = 0;

  async catchUp(log: Log, through: number): Promise<void> {
    const types = [
      EdgeUnlinked.type,
      AttentionBound.type,
      "record.*.created",
      "record.*.removed",
      ScheduleCreated.type,
      ScheduleUpdated.type,
      ScheduleDeleted.type,
    ];
    for await (const stored of readEach(log, { types, after: this.#through, through })) {
      const event = decodeForFold(stored);
      const add = (references: Map<string, Set<string>>, id: string, other: string): void => {
        references.set(
          rowId(event, id),
          (references.get(rowId(event, id)) ?? new Set<string>()).add(other),
        );
      };
      const parent = propertyOf(event.data, "parent");
      if (parent && typeof parent === "string")
        this.#count(rowId(event, parent), event.type.endsWith(".created") ? 1 : -1);
      if (ScheduleCreated.is(event)) this.#aim(event, event.data.target);
      if (ScheduleUpdated.is(event) && event.data.changes.target)
        this.#aim(event, event.data.changes.target);
      if (ScheduleDeleted.is(event)) this.#aim(event, undefined);
      if (AttentionBound.is(event)) add(this.#bindings, event.data.itemId, event.data.id);
      if (!EdgeUnlinked.is(event)) continue;
      add(this.#unlinked, event.data.from, event.data.to);
      add(this.#unlinked, event.data.to, event.data.from);
    }
    this.#through = through;
  }

  unlinkedFrom(scope: Scope, id: string): Iterable<string> {
    return this.#unlinked.get(rowId(scope, id)) ?? [];
  }

  /**
   * Whether a record belongs to the item, or a schedule names it as the blocker or parent of the
   * items that the schedule creates.
   */
  isNamed(scope: Scope, id: string): boolean {
    return (this.#namings.get(rowId(scope, id)) ?? 0) > 0;
  }

  #count(item: string, change: number): void {
    this.#namings.set(item, (this.#namings.get(item) ?? 0) + change);
  }

  #aim(
    event: Event<{ readonly id: string }>,
    target: Frozen<ScheduleFields["target"]> | undefined,
  ): void {
    const fields =
      target?.kind === "item" ? target.item : target?.kind === "job" ? target.options : undefined;
    const named = [fields?.blockedBy, fields?.parent]
      .flat()
      .filter((id) => typeof id === "string")
      .map((id) => rowId(event, id));
    const schedule = rowId(event, event.data.id);
    for (const item of this.#targets.get(schedule) ?? []) this.#count(item, -1);
    for (const item of named) this.#count(item, 1);
    if (named.length > 0) this.#targets.set(schedule, named);
    else this.#targets.delete(schedule);
  }

  bindingsOf(scope: Scope, id: string): Iterable<string> {
    return this.#bindings.get(rowId(scope, id)) ?? [];
  }
}

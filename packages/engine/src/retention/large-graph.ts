// Compacts a large graph of finished items, one item to a unit.
//
// A survey without the lock first finds that the whole graph has finished. Each item then goes with
// its links: the edges and waits in its neighbours' streams that name it. So no event that remains
// refers to a removed item, and the store is consistent wherever compaction stops. An item stays if
// a neighbour has changed since the survey. Items with few links go first, so that a parent of
// thousands has none left at its turn. A step's child goes after its caller, which would otherwise
// run that child again if it were retried.

import {
  EdgeLinked,
  EdgeUnlinked,
  ItemWaitEnded,
  ItemWaitStarted,
  itemStream,
  propertiesOf,
  type Scope,
} from "@foldwork/events";
import { rowId } from "@foldwork/projections";
import { finishedItem, itemTables, type LargeGraph } from "./finished-items.ts";
import { type CompactionUnit, NotRemovable, type Search } from "./unit.ts";

interface Member {
  readonly links: number;
  readonly caller: string | undefined;
}

/** How many items the survey reads in one snapshot. */
const surveyedAtOnce = 50;

export class SurveyedGraph {
  readonly scope: Scope;
  /** The head before the survey began. */
  readonly #head: number;
  readonly #members = new Map<string, Member | undefined>();
  /** For each item, the `seq`s of its links in other items' streams. */
  readonly #links = new Map<string, number[]>();
  /** The items that have yet to go, with the next one last. */
  #left: string[] = [];

  constructor({ scope, id }: LargeGraph, head: number) {
    this.scope = scope;
    this.#head = head;
    this.#members.set(id, undefined);
  }

  get isDone(): boolean {
    return this.#left.length === 0;
  }

  /** `read` runs its callback on a snapshot of the graph's scope. A graph that must stay is left with no units. */
  async survey(
    read: (use: (search: Search) => Promise<void>) => Promise<void>,
    stuckItems: Set<string>,
  ): Promise<void> {
    const ids = [...this.#members.keys()];
    try {
      for (let at = 0; at < ids.length; ) {
        const some = ids.slice(at, at + surveyedAtOnce);
        await read(async (search) => {
          for (const id of some) await this.#add(id, search, ids);
        });
        at += some.length;
      }
    } catch (error) {
      if (!(error instanceof NotRemovable)) throw error;
      for (const id of ids) stuckItems.add(rowId(this.scope, id));
      return;
    }
    const order = ids.map((id) => ({
      id,
      depth: this.#depthOf(id),
      links: this.#members.get(id)?.links ?? 0,
    }));
    this.#left = order.sort((a, b) => b.depth - a.depth || b.links - a.links).map(({ id }) => id);
  }

  /** Returns the next item's unit. Call it under the lock. */
  async next(search: Search): Promise<CompactionUnit | undefined> {
    const id = this.#left.pop() ?? "";
    const item = await finishedItem(id, search);
    if (!item || (item.caller !== undefined && this.#members.get(item.caller) !== undefined))
      return undefined;
    const since = { ...this.scope, after: this.#head, through: search.head, limit: 1 };
    for (const other of item.neighbours) {
      const [later] = await search.log.events({ ...since, stream: itemStream(other) });
      if (later || !this.#members.has(other)) return undefined;
    }
    const links = await search.eventsAt(this.#links.get(id) ?? []);
    this.#members.set(id, undefined);
    const { events, counts } = item;
    return {
      events: [...events, ...links],
      counts,
      owns: itemTables,
      subjects: [id],
      leavesGraph: id,
    };
  }

  /** Reads an item, and adds its new neighbours to `ids`. A snapshot may be read twice, so this can be repeated. */
  async #add(id: string, search: Search, ids: string[]): Promise<void> {
    const item = this.#members.get(id) ? undefined : await finishedItem(id, search);
    if (!item) return;
    this.#members.set(id, { links: item.neighbours.size, caller: item.caller });
    for (const other of item.neighbours) {
      if (!this.#members.has(other)) ids.push(other);
      this.#members.set(other, this.#members.get(other));
    }
    for (const event of item.events) {
      if (!oppositeLinks.has(event.type)) continue;
      const { on, from, to } = propertiesOf(JSON.parse(event.data));
      const other = String(on ?? (from === id ? to : from));
      if (!this.#links.get(other)?.push(event.seq)) this.#links.set(other, [event.seq]);
    }
  }

  #depthOf(id: string): number {
    let depth = 0;
    for (let caller = this.#members.get(id)?.caller; caller; depth++)
      caller = this.#members.get(caller)?.caller;
    return depth;
  }
}

/** The types of event that link two items, each with the type that takes its effect back. */
export const oppositeLinks: ReadonlyMap<string, string> = new Map([
  [EdgeLinked.type, EdgeUnlinked.type],
  [EdgeUnlinked.type, EdgeLinked.type],
  [ItemWaitStarted.type, ItemWaitEnded.type],
  [ItemWaitEnded.type, ItemWaitStarted.type],
]);

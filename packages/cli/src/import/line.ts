// Writes an item as a Beads line. Fields that have not changed since the import are reproduced
// exactly.

import { isDeepStrictEqual } from "node:util";
import type { Item } from "@foldwork/engine";
import { defaultRetry } from "@foldwork/engine/catalogue";
import { priorities } from "../words.ts";
import { heldStatus, holdOf } from "./beads.ts";
import { fitsBeads } from "./beads-rules.ts";
import { type Carried, carriedBy, carriedFields, closeReason, cutTitle } from "./carried.ts";
import { type Fields, isObject, printed } from "./fields.ts";
import { known, plainStatusOf } from "./item.ts";

const usual: Fields = {
  completion: { kind: "self" },
  refs: [],
  retry: defaultRetry,
  autoClose: false,
};

export class LineWriter {
  readonly line: Fields;
  readonly #item: Item;
  readonly #data: Fields;
  /** Absent while the line carries nothing. */
  #carried: Carried | undefined;

  /**
   * Starts from `given`, the item's origin, if it was imported. `changed` names the parts that have
   * changed since, which `rewrite` will write.
   */
  constructor(item: Item, given: Fields | undefined, changed: readonly string[]) {
    const { id, title, description, data } = item;
    this.#item = item;
    this.#data = isObject(data) ? data : {};
    this.#carried = given && structuredClone(carriedBy(given));
    const made = { issue_type: "task", created_at: item.createdAt };
    this.line = { id, title, description: description ?? undefined, ...(given ?? made) };
    if (!given) this.#carried = { filled: { issue_type: "task" } };
    else this.#restoreData(given, changed);
  }

  /** Restores the fields that the origin omits because the item's `data` holds them verbatim. */
  #restoreData(given: Fields, changed: readonly string[]): void {
    const { line } = this;
    const { data } = this.#item;
    if (this.#carried) delete line.metadata;
    if (!isObject(data) && !("data" in given) && this.#carried?.value === undefined)
      line.data = data ?? undefined;
    const isWhole = "data" in given && isDeepStrictEqual(this.#data.data, given.data);
    const nested = isObject(given.data) && !isWhole ? given.data : {};
    for (const [key, value] of Object.entries(this.#data)) {
      const isPlaced =
        [line, nested, this.#carried?.data ?? {}].some((one) => Object.hasOwn(one, key)) ||
        (key === "data" && this.#carried?.value !== undefined);
      if (isPlaced || changed.includes(`data.${key}`) || [heldStatus, "dependencies"].includes(key))
        continue;
      if (!known.has(key) || key === "data") Object.defineProperty(line, key, own(value));
      else line.data = { ...(isObject(line.data) && line.data), [key]: value };
    }
  }

  /** Writes the `changed` parts from the item to the line, or all parts if that is `undefined`. */
  rewrite(changed: readonly string[] | undefined, versions: Carried["versions"]): void {
    const [item, line] = [this.#item, this.line];
    const carried: Carried = { ...this.#carried, versions };
    this.#carried = carried;
    const isOurs = (field: string): boolean =>
      changed?.some((part) => part.split(".")[0] === field) ?? true;
    const set = (field: string, fields: Fields): unknown =>
      isOurs(field) && Object.assign(line, fields);

    if (isOurs("title")) {
      line.title = cutTitle(item.title);
      carried.title = line.title === item.title ? undefined : item.title;
    }
    set("description", { description: item.description ?? undefined });
    // A line without one may be read as 0.
    if (isOurs("priority") || line.priority === undefined)
      line.priority = priorities.indexOf(item.priority);
    set("labels", { labels: item.labels.length > 0 ? item.labels : undefined });
    set("dueAt", { due_at: item.dueAt ?? undefined, dueAt: undefined });
    set("snoozedUntil", { defer_until: item.snoozedUntil ?? undefined, snoozedUntil: undefined });
    for (const name of carriedFields.filter(isOurs)) {
      const value = item[name] ?? undefined;
      carried[name] = isDeepStrictEqual(value, usual[name]) ? undefined : value;
      delete line[name];
    }

    const mustWriteStatus =
      isOurs("status") ||
      (changed?.includes("data.assignee") ?? true) ||
      (line.status === "deferred" && isOurs("snoozedUntil"));
    if (changed?.includes("data") ?? true) {
      delete line.data;
      carried.value = isObject(item.data) ? undefined : (item.data ?? undefined);
    }
    const keys = changed?.filter((part) => part.startsWith("data.")).map((part) => part.slice(5));
    for (const key of keys ?? Object.keys(this.#data)) this.#place(key, carried);
    if (mustWriteStatus) this.#writeStatus(carried, isOurs("status"));
    this.#carryStatus(carried);
  }

  #place(key: string, carried: Carried): void {
    const { line } = this;
    const value = this.#data[key];
    const wasFilled = carried.filled?.[key] !== undefined;
    carried.data = without(carried.data, key);
    if (isObject(line.data)) line.data = without(line.data, key);
    if (key === "data") [line.data, carried.value] = [undefined, undefined];
    if (!known.has(key) && !(wasFilled && key === "issue_type")) delete line[key];
    if (key !== "issue_type") carried.filled = without(carried.filled, key);
    if (value === undefined) return;
    if (known.has(key) || key === "close_reason" || !fitsBeads(key, value)) {
      carried.data = { ...carried.data, [key]: value };
    } else {
      line[key] = value;
      carried.filled = without(carried.filled, key);
    }
  }

  #writeStatus(carried: Carried, isChanged: boolean): void {
    const { line } = this;
    const { status, reason, owner, closedAt, data } = this.#item;
    const wasHeld = /^(in_progress|hooked)$/.test(printed(line.status));
    const wasHolder = wasHeld && carried.filled?.assignee === undefined;
    this.#place("assignee", carried);
    const isHeld = status === "in_progress" || status === "in_review";
    if (isHeld && owner && owner !== "unknown" && line.assignee !== owner) {
      if (line.assignee !== undefined) carried.data = { ...carried.data, assignee: line.assignee };
      line.assignee = owner;
      carried.filled = { ...carried.filled, assignee: owner };
    }
    // The assignee was the item's holder, who has released it.
    if (status === "open" && wasHolder) delete line.assignee;
    if (!isChanged && line.status !== "deferred") return;

    const isClosed = !isHeld && status !== "open" && status !== "blocked";
    const held = isObject(data) && reason === holdOf(data) ? data[heldStatus] : undefined;
    const blocked = held ?? (reason === "pinned" || reason === "deferred" ? reason : status);
    Object.assign(line, {
      status: isClosed
        ? "closed"
        : isHeld
          ? "in_progress"
          : status === "blocked"
            ? blocked
            : status,
      closed_at: isClosed ? (closedAt ?? this.#item.updatedAt) : undefined,
      close_reason: isClosed ? closeReason(status, reason) : undefined,
      ...{ closedAt: undefined, reason: undefined },
    });
    const { close_reason } = line;
    carried.filled = close_reason
      ? { ...carried.filled, close_reason }
      : without(carried.filled, "close_reason");
  }

  /**
   * Carries the status and reason in the metadata, but only if the line's own fields would be read
   * back differently.
   */
  #carryStatus(carried: Carried): void {
    const { line } = this;
    const { status, reason, closedAt } = this.#item;
    const read = plainStatusOf(line, () => {});
    const hasReason = !["open", "in_progress", "in_review"].includes(status);
    const why = hasReason ? (reason ?? undefined) : undefined;
    const isSaid = read.status === status && (!hasReason || read.reason === why);
    const isClosed = line.status === "closed";
    Object.assign(carried, {
      status: isSaid ? undefined : status,
      reason: isSaid ? undefined : why,
      exportedAs: isSaid || isClosed ? undefined : line.status,
      closedAt: isSaid || !isClosed ? undefined : (line.closed_at ?? closedAt),
    });
  }

  /** Returns the finished line, with the carried values in `metadata.foldwork`. Call this last. */
  finish(): Fields {
    const { line } = this;
    if (!this.#carried) return line;
    const foldwork = { ...this.#carried };
    if (line.metadata !== undefined && line.metadata !== null && !isObject(line.metadata))
      foldwork.data = { ...this.#carried.data, metadata: line.metadata };
    return { ...line, metadata: { ...(isObject(line.metadata) && line.metadata), foldwork } };
  }
}

const own = (value: unknown): PropertyDescriptor => ({
  value,
  enumerable: true,
  writable: true,
  configurable: true,
});

function without(fields: Fields | undefined, key: string): Fields | undefined {
  const rest = Object.entries(fields ?? {}).filter(([name]) => name !== key);
  return rest.length > 0 ? Object.fromEntries(rest) : undefined;
}

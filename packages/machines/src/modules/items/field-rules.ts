// The rules that set an item's fields. `rules.ts` has the rules that change its status.

import {
  FoldworkError,
  ItemConfirmationsVoided,
  ItemCreated,
  ItemUpdated,
  isJsonObject,
  JobReplaced,
  type Json,
  limits,
  propertyOf,
  retrySchema,
  sameJson,
} from "@foldwork/events";
import { type Item, isLive, itemDefaults } from "@foldwork/projections";
import type { Decision } from "../../kernel/command-context.ts";
import { changesContent } from "./confirmations.ts";
import type { Fields, ItemFields, JobSettings, ValidItem, ValidPatch } from "./inputs.ts";
import { facts, name } from "./rules.ts";

type FieldChanges = Partial<Pick<Item, keyof typeof itemDefaults | "title">>;

export function create(
  id: string,
  input: ValidItem & { readonly salt?: number },
  existing: Item | undefined,
  ownTimes?: { createdAt?: string; updatedAt?: string },
): Decision {
  if (existing) throw new FoldworkError("conflict", `${name(existing)} already exists`, { id });
  const { title, completion, scheduleId, job, dedupeKey, caller } = input;
  const { priority, labels } = itemDefaults;
  const fields = changesTo({ title, ...itemDefaults }, input);
  return [
    ItemCreated.of({
      id,
      title,
      priority,
      labels,
      owner: null,
      claimedAt: null,
      completion,
      scheduleId,
      ...fields,
      ...{ job, dedupeKey, caller, input: input.input },
      ...settingsOf(input),
      group: input.group ?? undefined,
      requires: input.requires?.length ? input.requires : undefined,
      assignedTo: input.assignedTo ?? undefined,
      ownRetry: givenAtDefault(job, input.retry),
      ...ownTimes,
      salt: job === undefined ? undefined : input.salt,
    }),
  ];
}

/** Decides a patch. `ofJob` has an `input` key if a job's input must change too. */
export function update(item: Item, patch: ValidPatch, ofJob: Pick<Item, "input"> = {}): Decision {
  if (!patch.includeFinished && !isLive(item)) {
    const message = `${name(item)} is ${item.status}; reopen it, or pass includeFinished (--finished in the command)`;
    throw new FoldworkError("illegal_transition", message, { status: item.status });
  }
  const labels = labelsAfter(item, patch);
  const data = dataAfter(item, patch);
  const changes = {
    ...changesTo(item, { ...patch, labels, data }),
    ...optionalChangesTo(item, patch),
    ...ofJob,
  };
  if (changes.autoClose && item.job !== undefined) {
    throw new FoldworkError(
      "invalid_input",
      `autoClose: ${name(item)} is a job, which only its handler completes`,
    );
  }
  if (changes.group !== undefined && item.lease) {
    const message = `${name(item)} is claimed, and its lease counts for its group; change the group once that has ended`;
    throw new FoldworkError("illegal_transition", message, { id: item.id });
  }
  if (Object.keys(changes).length === 0) return [];
  const labelsAdded = labels.filter((label) => !item.labels.includes(label));
  const labelsRemoved = item.labels.filter((label) => !labels.includes(label));
  return [
    ItemUpdated.of({
      ...facts({
        ...item,
        ...changes,
        requires: undefined,
        assignedTo: undefined,
        ownRetry: undefined,
        group: changes.group === undefined ? item.group : (changes.group ?? undefined),
      }),
      changes,
      inputCleared: "input" in ofJob && ofJob.input === undefined ? true : undefined,
      labelsAdded,
      labelsRemoved,
    }),
    ...voiding(item, changes),
  ];
}

/**
 * Voids an item's confirmations when its content changes, since a confirmation covers only what its
 * author saw. The confirmations' evidence stays as a record.
 */
function voiding(item: Item, changes: object): Decision {
  const isVoided = item.confirmedBy.length > 0 && changesContent(changes);
  return isVoided ? [ItemConfirmationsVoided.of({ id: item.id })] : [];
}

export function withInput(job: Item, input: Json | undefined, patch: ValidPatch = {}): Decision {
  return update(job, patch, sameJson({ input }, { input: job.input }) ? {} : { input });
}

/**
 * Replaces the fields of an item that is not running with those of `fresh`, and resets a job's
 * attempts and settings. A snooze stays unless `fresh` has its own.
 */
export function replace(item: Item, fresh: ValidItem): Decision {
  const { snoozedUntil, ...defaults } = itemDefaults;
  const given = Object.entries(fresh).filter(([, value]) => value !== undefined);
  const patch = {
    ...defaults,
    labels: null,
    refs: null,
    retry: null,
    group: null,
    requires: null,
    assignedTo: null,
    ...Object.fromEntries(given),
  };
  const { attempts, retryAt, defaults: filledIn, declined } = item;
  const isUsed = attempts > 0 || retryAt !== null || (filledIn ?? declined) !== undefined;
  const isReset =
    item.job !== undefined && (isUsed || !sameJson(settingsOf(item), settingsOf(fresh)));
  return [
    ...withInput(item, fresh.input, patch),
    ...(isReset ? [JobReplaced.of({ id: item.id, ...settingsOf(fresh) })] : []),
  ];
}

function settingsOf({ jobVersion, anyVersion, timeoutMs, scheduledFor }: JobSettings): JobSettings {
  return { jobVersion, anyVersion, timeoutMs, scheduledFor };
}

/** Returns the given fields that differ from the current ones, with `null` read as the default. */
function changesTo(current: Required<FieldChanges>, fields: Fields): FieldChanges {
  const changes: Partial<Record<keyof Fields, unknown>> = {};
  if (fields.title !== undefined && fields.title !== current.title) changes.title = fields.title;
  for (const key of Object.keys(itemDefaults) as (keyof typeof itemDefaults)[]) {
    if (fields[key] === undefined) continue;
    const value =
      key === "retry" ? retrySchema.parse(fields.retry ?? {}) : (fields[key] ?? itemDefaults[key]);
    if (!sameJson(value, current[key])) changes[key] = value;
  }
  return changes as FieldChanges;
}

/** Returns the changes to the optional fields, which a row omits when unset. `null` clears one. */
function optionalChangesTo(
  item: Item,
  { group, requires, assignedTo, retry }: ValidPatch,
): Pick<ItemFields, "group" | "requires" | "assignedTo"> & { ownRetry?: string[] | null } {
  const given = {
    group,
    assignedTo,
    requires: requires?.length === 0 ? null : requires,
    ownRetry: retry === undefined ? undefined : (givenAtDefault(item.job, retry) ?? null),
  };
  const differs = ([key, value]: [string, unknown]): boolean =>
    value !== undefined && !sameJson(value, propertyOf(item, key) ?? null);
  return Object.fromEntries(Object.entries(given).filter(differs));
}

/** The settings that a job is given at their defaults, which its row could not tell from having none. */
function givenAtDefault(job: string | undefined, retry: Fields["retry"]): string[] | undefined {
  if (job === undefined || !retry) return undefined;
  const names = Object.entries(itemDefaults.retry).flatMap(([name, usual]) =>
    propertyOf(retry, name) === usual ? name : [],
  );
  return names.length > 0 ? names : undefined;
}

function dataAfter(item: Item, { data = item.data, mergeData }: ValidPatch): Json {
  if (mergeData === undefined) return data;
  if (data === null || isJsonObject(data)) return merged(data, mergeData);
  const message = `mergeData: the data of ${name(item)} is not an object; set it whole`;
  throw new FoldworkError("invalid_input", message, { id: item.id });
}

/** JSON Merge Patch, RFC 7396. */
function merged(target: Json | undefined, patch: Json): Json {
  if (!isJsonObject(patch)) return patch;
  const entries = new Map(Object.entries(target && isJsonObject(target) ? target : {}));
  for (const [key, value = null] of Object.entries(patch)) {
    if (value === null) entries.delete(key);
    else entries.set(key, merged(entries.get(key), value));
  }
  return Object.fromEntries(entries);
}

function labelsAfter(
  item: Item,
  { labels, addLabels = [], removeLabels = [] }: ValidPatch,
): string[] {
  const set = new Set([...(labels === undefined ? item.labels : (labels ?? [])), ...addLabels]);
  for (const label of removeLabels) set.delete(label);
  if (set.size <= limits.labels) return [...set].sort();
  throw new FoldworkError(
    "limit_exceeded",
    `${name(item)} may have at most ${limits.labels} labels`,
  );
}

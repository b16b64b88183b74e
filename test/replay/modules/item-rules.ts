// What each item command does to the model.
import { isDeepStrictEqual } from "node:util";
import { expect } from "vitest";
import { iso, refuse } from "../tools.ts";
import { cascadesWith } from "./cascades.ts";
import { link } from "./edges.ts";
import * as graph from "./graph.ts";
import { mailboxes } from "./mailboxes.ts";

const retry = { maxAttempts: 5, initialMs: 1000, multiplier: 2, maxMs: 3_600_000, jitter: 0.2 };
const cascades = cascadesWith({ change, replaceTwins });
const defaults = {
  priority: "medium",
  labels: [],
  notBefore: null,
  snoozedUntil: null,
  dueAt: null,
  data: null,
  autoClose: false,
  retry,
};

export function create(world, input) {
  requireTitle(input);
  const id = input.id ?? nextId(world, input.idPrefix);
  if (world.items.has(id)) refuse("conflict");
  const inherited = input.parent?.map((one) => world.items.get(one)?.group).find(Boolean);
  const item = add(world, { ...input, id, group: input.group ?? inherited });
  for (const edge of edgesOf({ ...input, id })) link(world, edge);
  return item;
}

export function add(world, input) {
  const now = iso(world.now);
  const item = { id: input.id, ...defaults, ...fieldsOf(input), status: "open", revision: 1 };
  Object.assign(item, { attempts: 0, lease: null, retryAt: null, closedAt: null });
  Object.assign(item, { completion: { kind: "self" }, confirmedBy: [], claimedBy: [] });
  Object.assign(item, { createdAt: input.createdAt ?? now, updatedAt: now });
  const { job, group, requires, input: given, dedupe } = input;
  Object.assign(item, { job, group, requires, input: given, dedupeKey: dedupe?.key });
  item.assignedTo = input.assignedTo ?? undefined;
  world.items.set(item.id, item);
  return item;
}

/** A waiting job starts afresh as this new one. It keeps its edges and its snooze. */
export function replace(world, item, input) {
  const { snoozedUntil, ...unset } = defaults;
  const { group, requires, input: given } = input;
  const fields = {
    ...unset,
    ...fieldsOf(input),
    group,
    requires,
    input: given,
    assignedTo: input.assignedTo,
  };
  const changed = Object.keys(fields).filter((key) => !isDeepStrictEqual(fields[key], item[key]));
  if (changed.length > 0) change(world, item, fields);
  if (changed.some((key) => ["title", "data", "input"].includes(key)))
    voidConfirmations(world, item);
  if (item.attempts > 0 || item.retryAt !== null)
    change(world, item, { attempts: 0, retryAt: null });
  const isNew = ({ kind, from, to }) =>
    !world.edges.some((old) => old.kind === kind && old.from === from && old.to === to);
  for (const edge of edgesOf({ ...input, id: item.id }).filter(isNew)) link(world, edge);
  return item;
}

export function edgesOf({ id, blockedBy = [], parent = [] }) {
  return [
    ...blockedBy.map((from) => ({ kind: "blocks", from, to: id })),
    ...parent.map((to) => ({ kind: "parent", from: id, to })),
  ];
}

export function requireTitle({ title }) {
  if (title?.trim() === "") refuse("invalid_input");
}

export function update(world, input) {
  requireTitle(input);
  const item = load(world, input);
  need(graph.isLive(item));
  if (input.cascade && input.snoozedUntil === undefined) refuse("invalid_input");
  const fields = fieldsOf(input);
  const { snoozedUntil: before } = item;
  if (fields.autoClose && item.job) refuse("invalid_input");
  if (input.group !== undefined) fields.group = input.group ?? undefined;
  if (input.assignedTo !== undefined) fields.assignedTo = input.assignedTo ?? undefined;
  if ("group" in fields && fields.group !== item.group) need(!item.lease);
  const changed = Object.keys(fields).filter((key) => !isDeepStrictEqual(fields[key], item[key]));
  if (changed.length > 0) change(world, item, fields);
  if (changed.some((key) => ["title", "description", "data", "refs"].includes(key)))
    voidConfirmations(world, item);
  if (item.snoozedUntil !== before) cascades.forget(world, item, "snoozes");
  if (input.cascade && input.snoozedUntil)
    cascades.snooze(world, item, cascades.descendants(world, item));
  else if (input.snoozedUntil !== undefined && before !== null) cascades.snooze(world, item);
  return item;
}

/** A claim by id records the expiry of that item alone. */
export function claim(world, input, result) {
  const item = load(world, input);
  need(graph.isReady(world, item) && graph.suits(item, input) && !graph.isHeld(world, item));
  expire(world, item);
  need(graph.isLive(item));
  for (const { sharing, rate, bucket } of graph.limitsOn(world, item)) {
    for (const other of sharing) expire(world, other);
    if (rate) useRate(world, bucket, rate);
  }
  const expiresAt = input.leaseMs === undefined ? null : iso(world.now + input.leaseMs);
  const token = result?.lease?.token;
  const lease = { owner: input.owner, token, attempt: item.attempts + 1, expiresAt };
  const claimedBy = [...new Set([...item.claimedBy, input.owner])];
  Object.assign(roundOf(world, item), { claimed: true, since: [] });
  return change(world, item, { status: "in_progress", lease, retryAt: null, claimedBy });
}

/** Each claim forgets two that no longer count, which matters only if the clock steps back. */
function useRate({ jobs, now }, bucket, { perMs }) {
  const over = jobs.uses.filter((use) => use.bucket === bucket && use.until <= now);
  const forgotten = over.sort((a, b) => a.until - b.until).slice(0, 2);
  jobs.uses = [
    ...jobs.uses.filter((use) => !forgotten.includes(use)),
    { bucket, until: now + perMs },
  ];
}

export const claimNext = (world, input, result) =>
  claimMany(world, { ...input, limit: 1 }, [result])[0];

/** Whose turn it is, a fair claim is trusted to know. The audit of the log checks that. */
export function claimMany(world, input, results = []) {
  if (input.under !== undefined) load(world, { id: input.under });
  for (const item of graph.allItems(world)) expire(world, item);
  const claimed = [];
  while (claimed.length < input.limit) {
    const ready = graph.readyItems(world, input);
    const result = results[claimed.length];
    const chosen =
      input.fair &&
      ready.find(
        ({ id, priority, assignedTo }) =>
          id === result?.id && priority === ready[0].priority && assignedTo === ready[0].assignedTo,
      );
    const next = chosen || ready[0];
    if (!next) break;
    claimed.push(claim(world, { ...input, id: next.id }, result));
  }
  return claimed;
}

export function renew(world, input) {
  const item = held(world, input);
  const expiresAt = iso(world.now + input.leaseMs);
  if (item.lease.expiresAt === null || expiresAt <= item.lease.expiresAt) return item;
  return Object.assign(item, { lease: { ...item.lease, expiresAt }, revision: item.revision + 1 });
}

export function release(world, input) {
  const item = held(world, input);
  need(item.status === "in_progress");
  const retryAt = input.delayMs ? iso(world.now + input.delayMs) : item.retryAt;
  return change(world, item, { status: "open", lease: null, retryAt });
}

export function fail(world, input, result) {
  const item = held(world, input);
  useAttempt(world, item, input.final);
  if (!graph.isLive(item) || !result) return item;
  const { initialMs, multiplier, maxMs, jitter } = item.retry;
  const plainMs = Math.min(initialMs * multiplier ** (item.attempts - 1), maxMs);
  const delayMs = Date.parse(result.retryAt) - world.now;
  expect(Math.abs(delayMs - plainMs)).toBeLessThanOrEqual(plainMs * jitter);
  return Object.assign(item, { retryAt: result.retryAt });
}

export function submit(world, input) {
  const item = held(world, input);
  world.review.submitters[item.id] = item.lease.owner;
  return change(world, item, { status: "in_review", lease: null });
}

/** The model's name for `finish`, which also names what ends an item here. */
export function handIn(world, input) {
  const item = held(world, input);
  if (!graph.mayComplete(world, item)) return release(world, input);
  const isRework = world.review.rejected.includes(item.id) && item.completion.kind !== "self";
  return isConfirmedNow(world, item) && !isRework ? close(world, input) : submit(world, input);
}

/** Who has confirmed an item before its first claim, and since its last one. */
export function roundOf({ review: { rounds } }, { id }) {
  rounds[id] ??= { claimed: false, before: [], since: [] };
  return rounds[id];
}

export function voidConfirmations(world, item) {
  item.confirmedBy = [];
  delete world.review.rounds[item.id];
}

export function isConfirmedNow(world, item) {
  const { before, since } = roundOf(world, item);
  return graph.isConfirmed({ ...item, confirmedBy: [...new Set([...before, ...since])] });
}

export function reject(world, input) {
  const item = load(world, input);
  need(item.status === "in_review");
  delete world.review.rounds[item.id];
  world.review.rejected.push(item.id);
  const submitter = world.review.submitters[item.id];
  if (submitter && !item.job)
    mailboxes.commands["mailboxes.signal"].model(world, {
      target: submitter,
      reason: "rejected",
      ref: item.id,
    });
  return change(world, item, { status: "open", confirmedBy: [] });
}

/** Holds are all given the same reason, so a second one changes nothing. */
export function block(world, input) {
  const item = held(world, input);
  need(graph.isLive(item));
  if (item.status === "in_review") world.jobs.inReview.push(item.id);
  if (cascades.blockItself(world, item)) change(world, item, { status: "blocked", lease: null });
  replaceTwins(world);
  if (input.cascade) cascades.block(world, item);
  return item;
}

export function unblock(world, input) {
  const item = load(world, input);
  need(item.status === "blocked");
  change(world, item, { status: "open" });
  if (world.jobs.inReview.includes(item.id)) change(world, item, { status: "in_review" });
  cascades.forget(world, item, "blocks");
  cascades.unblock(world, item);
  return item;
}

export function close(world, { status = "completed", ...input }) {
  const item = held(world, input);
  need(graph.isLive(item));
  need(status !== "completed" || input.force || graph.mayComplete(world, item));
  const confirmed =
    item.status === "in_review" ? graph.isConfirmed(item) : isConfirmedNow(world, item);
  need(status !== "completed" || confirmed);
  finish(world, item, status);
  for (const one of input.cascade ? cascades.descendants(world, item) : []) {
    if (graph.isLive(one)) finish(world, one, "cancelled");
  }
  return item;
}

/** A job that has stopped running gives way to its successor. */
export function replaceTwins(world) {
  for (const item of graph.allItems(world)) {
    const [older, newer] = graph.twinsOf(world, item);
    if (newer && !graph.hasStarted(older)) finish(world, older, "cancelled");
  }
}

export function dismiss(world, input) {
  const item = load(world, input);
  need(item.status === "failed");
  return change(world, item, { status: "cancelled", closedAt: iso(world.now) });
}

export function reopen(world, input) {
  const item = load(world, input);
  need(!graph.isLive(item));
  if (graph.deadlocksAmongLive(world, world.edges, item)) refuse("cycle");
  if (graph.twinsOf(world, item).length > 0) refuse("conflict");
  delete world.review.rounds[item.id];
  delete world.review.submitters[item.id];
  return change(world, item, { status: "open", attempts: 0, closedAt: null, confirmedBy: [] });
}

export function load(world, { id, expectedRevision = undefined }) {
  const item = world.items.get(id) ?? refuse("not_found");
  if ((expectedRevision ?? item.revision) !== item.revision) refuse("stale_revision");
  return item;
}

export function change(world, item, fields) {
  return Object.assign(item, fields, { revision: item.revision + 1, updatedAt: iso(world.now) });
}

export function finish(world, item, status) {
  const wasBlocked = item.status === "blocked";
  change(world, item, { status, lease: null, retryAt: null, closedAt: iso(world.now) });
  cascades.end(world, item, wasBlocked);
  for (const parent of graph.parentsOf(world, item)) {
    const done = graph.childrenOf(world, parent).every((child) => child.status === "completed");
    const may = graph.isLive(parent) && !parent.lease && graph.mayComplete(world, parent);
    if (parent.autoClose && done && may && isConfirmedNow(world, parent))
      finish(world, parent, "completed");
  }
  return item;
}

function expire(world, item) {
  if (graph.hasRunOut(world, item)) useAttempt(world, item);
}

function useAttempt(world, item, final = false) {
  change(world, item, { status: "open", lease: null, attempts: item.attempts + 1 });
  if (final || item.attempts >= item.retry.maxAttempts) finish(world, item, "failed");
  replaceTwins(world);
}

function held(world, input) {
  const item = load(world, input);
  if (!input.force && input.token !== item.lease?.token) refuse("lease_lost");
  return item;
}

function need(condition) {
  if (!condition) refuse("illegal_transition");
}

function nextId(world, prefix) {
  const taken = [...world.items.keys()].filter((id) => id.startsWith(`${prefix}-`));
  return `${prefix}-${Math.max(0, ...taken.map((id) => Number(id.split("-")[1]))) + 1}`;
}

function fieldsOf(input) {
  const given = Object.keys(defaults).filter((key) => input[key] !== undefined);
  const fields = Object.fromEntries(given.map((key) => [key, input[key] ?? defaults[key]]));
  if (input.title) fields.title = input.title.trim();
  if (fields.labels) fields.labels = [...new Set(fields.labels)].sort();
  if (fields.retry) fields.retry = { ...retry, ...fields.retry };
  return fields;
}

// What must hold of one namespace's claims at every point of its log. It uses no engine code, and
// none of the events that only keep the engine's own books.

import { ok } from "node:assert/strict";

const endsLease = /^item\.(released|attempt_failed|lease_expired|submitted|blocked|closed)$/;

const covers = (limit, { job, group }) =>
  (limit.job === null || limit.job === job) &&
  (limit.group === null ||
    limit.group === group ||
    (limit.group.endsWith("*") && group?.startsWith(limit.group.slice(0, -1))));

/** With a clock that steps back, a claim that no longer counted may seem to count again, so rates are left out. */
export function auditClaims(log, { steadyClock = true } = {}) {
  const limits = new Map();
  const items = new Map();
  for (const event of log) {
    const { type, data, seq, transactionEnd } = event;
    const at = Date.parse(event.at);
    const name = JSON.stringify([data.job, data.group]);
    if (type === "foldwork.limit_removed") limits.delete(name);
    if (type === "foldwork.limit_set") limits.set(name, { ...data, claims: [] });
    if (type === "item.created") items.set(data.id, { ...data, state: "waiting" });
    const item = type.startsWith("item.") && items.get(data.id);
    if (data.journal) items.get(data.id).hasSteps = data.journal.steps > 0;
    if (type === "foldwork.job_unwinding") items.get(data.id).isUnwinding = true;
    if (type === "foldwork.job_rewound" || type === "item.closed")
      items.get(data.id).isUnwinding = false;
    if (item && type === "item.updated") item.group = data.group;
    if (item && (endsLease.test(type) || /rejected|reopened/.test(type))) {
      const parked = item.hasSteps && type !== "item.closed";
      item.state =
        { "item.closed": "finished", "item.submitted": "started" }[type] ??
        (parked ? "started" : "waiting");
    }
    if (type === "item.claimed") {
      item.state = "leased";
      for (const limit of limits.values()) {
        if (!covers(limit, item)) continue;
        const shares = (other) =>
          covers(limit, other) && (limit.group === null || other.group === item.group);
        const leases = [...items.values()].filter(
          (other) => other.state === "leased" && shares(other),
        );
        ok(!limit.paused, `event ${seq} claims under a pause`);
        ok(
          leases.length <= (limit.concurrency ?? Infinity),
          `event ${seq} makes ${leases.length} leases`,
        );
        if (!limit.rate || !steadyClock || item.isUnwinding) continue;
        limit.claims = [
          ...limit.claims.filter((claim) => claim.at > at - limit.rate.perMs),
          { ...item, at },
        ];
        ok(limit.claims.filter(shares).length <= limit.rate.count, `event ${seq} exceeds a rate`);
      }
    }
    if (seq !== transactionEnd) continue;
    const keys = [...items.values()]
      .filter((one) => one.dedupeKey && one.state === "waiting")
      .map((one) => `${one.job} ${one.dedupeKey}`);
    ok(new Set(keys).size === keys.length, `after event ${seq}, two jobs wait with one dedupe key`);
  }
}

/**
 * For jobs of one priority, none delayed and no group held: while a group has a job ready, no
 * other group is claimed from twice.
 */
export function auditTurns(log) {
  const ready = new Map();
  /** By each group that has a job ready, the groups that have been claimed from since it had its turn. */
  const overtakers = new Map();
  for (const { type, data, seq } of log) {
    if (type === "item.ready") ready.set(data.id, data.group);
    if (type === "item.ready" && !overtakers.has(data.group)) overtakers.set(data.group, new Set());
    if (type !== "item.claimed") continue;
    ready.delete(data.id);
    overtakers.delete(data.group);
    for (const [group, others] of overtakers) {
      ok(
        !others.has(data.group),
        `at event ${seq}, ${data.group} overtakes ${group} a second time`,
      );
      others.add(data.group);
    }
    if ([...ready.values()].includes(data.group)) overtakers.set(data.group, new Set());
  }
}

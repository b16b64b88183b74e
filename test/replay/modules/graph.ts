// The work graph's questions, each answered from scratch and as plainly as it can be.
import { compare } from "../tools.ts";

export const priorities = ["critical", "high", "medium", "low", "backlog"];
export const finished = ["completed", "failed", "cancelled"];
export const statuses = ["open", "in_progress", "in_review", "blocked", ...finished];

export const isLive = (item) => !finished.includes(item.status);

export const allItems = (world) => [...world.items.values()].sort((a, b) => compare(a.id, b.id));

function neighbours(world, item, kind, near, far) {
  const edges = world.edges.filter((edge) => edge.kind === kind && edge[near] === item.id);
  return edges.map((edge) => world.items.get(edge[far]));
}

export const parentsOf = (world, item) => neighbours(world, item, "parent", "from", "to");
export const childrenOf = (world, item) => neighbours(world, item, "parent", "to", "from");

export const hasStarted = ({ status }) => status === "in_progress" || status === "in_review";
/** The live jobs with this one's name and dedupe key, oldest first. */
export const twinsOf = (world, { job, dedupeKey }) =>
  [...world.items.values()].filter(
    (one) => dedupeKey && isLive(one) && one.job === job && one.dedupeKey === dedupeKey,
  );
const openBlockers = (world, item) => [
  ...new Set([
    ...neighbours(world, item, "blocks", "to", "from").filter(
      ({ status }) => status !== "completed",
    ),
    ...twinsOf(world, item).filter((twin) => twin !== item && hasStarted(twin)),
  ]),
];
const gatedParents = (world, item) => parentsOf(world, item).filter((one) => isGated(world, one));

export function isGated(world, item) {
  return isLive(item) && openBlockers(world, item).length + gatedParents(world, item).length > 0;
}

export const mayComplete = (world, item) =>
  !isGated(world, item) && !childrenOf(world, item).some(isLive);

export function isConfirmed({ completion: { kind, key, n }, confirmedBy, claimedBy }) {
  if (kind === "quorum") return confirmedBy.filter((one) => !claimedBy.includes(one)).length >= n;
  const counts = (owner) => (kind === "supervisor" ? owner === key : owner.split(":")[0] === kind);
  return kind === "self" || confirmedBy.some(counts);
}

export const isUnder = (world, item, id) =>
  parentsOf(world, item).some((parent) => parent.id === id || isUnder(world, parent, id));

export const hasRunOut = (world, { lease }) =>
  lease !== null && lease.expiresAt !== null && Date.parse(lease.expiresAt) <= world.now;

export function isReady(world, item) {
  const free =
    item.status === "open" ||
    (hasRunOut(world, item) && item.attempts + 1 < item.retry.maxAttempts);
  const times = [item.notBefore, item.snoozedUntil, item.retryAt];
  const held = times.some((time) => time !== null && Date.parse(time) > world.now);
  return free && !held && mayComplete(world, item);
}

const isCovered = ({ job, group }, item) =>
  (job === null || job === item.job) &&
  (group === null ||
    (new RegExp(`^${group.replace("*", ".*")}$`).test(item.group ?? "") &&
      item.group !== undefined));

/** Each limit on an item, with the items that share it. */
export function limitsOn(world, item) {
  return (world.jobs?.limits ?? [])
    .filter((limit) => isCovered(limit, item))
    .map((limit) => ({
      ...limit,
      bucket: JSON.stringify([
        limit.job,
        limit.group,
        limit.group && item.group,
        limit.rate?.perMs,
      ]),
      sharing: allItems(world).filter(
        (one) => isCovered(limit, one) && (!limit.group || one.group === item.group),
      ),
    }));
}

export const isHeld = (world, item) =>
  limitsOn(world, item).some(({ paused, concurrency, rate, sharing, bucket }) => {
    const leases = sharing.filter((one) => one.lease && !hasRunOut(world, one));
    const uses = world.jobs.uses.filter((use) => use.bucket === bucket && use.until > world.now);
    return (
      paused ||
      leases.length >= (concurrency ?? Infinity) ||
      uses.length >= (rate?.count ?? Infinity)
    );
  });

export const suits = (
  { job, requires = [], assignedTo },
  { jobs = [undefined], skills = [], owner },
) =>
  jobs.includes(job) &&
  (assignedTo ?? owner) === owner &&
  requires.every((skill) => skills.includes(skill));

export function readyItems(world, { labels = [], under = undefined, ...claim } = {}) {
  const rank = (item) => priorities.indexOf(item.priority) - (item.assignedTo ? 10 : 0);
  return allItems(world)
    .filter((item) => isReady(world, item) && labels.every((label) => item.labels.includes(label)))
    .filter((item) => suits(item, claim) && !isHeld(world, item))
    .filter((item) => under === undefined || isUnder(world, item, under))
    .sort((a, b) => rank(a) - rank(b) || compare(a.createdAt, b.createdAt));
}

/** The neighbours that hold a live item back, each as its kind of reason and its id. */
export function holders(world, item) {
  if (!isLive(item)) return [];
  return [
    ...openBlockers(world, item).map(({ id }) => `blocker ${id}`),
    ...gatedParents(world, item).map(({ id }) => `gated_parent ${id}`),
    ...childrenOf(world, item)
      .filter(isLive)
      .map(({ id }) => `live_child ${id}`),
  ].sort();
}

export function stranders(world, item, seen = new Set()) {
  if (!isLive(item) || seen.size === seen.add(item).size) return [];
  const ids = [...openBlockers(world, item), ...gatedParents(world, item)].flatMap((other) =>
    isLive(other) ? stranders(world, other, seen) : [other.id],
  );
  return [...new Set(ids)].sort();
}

/** Acts the plan out: it deadlocks if a point comes where nothing more can start or end. */
export function deadlocks(ids, edges) {
  const started = new Set();
  const ended = new Set();
  const mayStart = (id) =>
    edges.every(({ kind, from, to }) => kind !== "blocks" || to !== id || ended.has(from)) &&
    edges.every(({ kind, from, to }) => kind !== "parent" || from !== id || started.has(to));
  const mayEnd = (id) =>
    started.has(id) &&
    edges.every(({ kind, from, to }) => kind !== "parent" || to !== id || ended.has(from));
  for (let steps = -1; steps < started.size + ended.size; ) {
    steps = started.size + ended.size;
    for (const id of ids.filter(mayStart)) started.add(id);
    for (const id of ids.filter(mayEnd)) ended.add(id);
  }
  return ended.size < ids.length;
}

/** Whether these edges make a loop of the live items, and of one more that is about to be live. */
export function deadlocksAmongLive(world, edges, reopened?) {
  const ids = allItems(world)
    .filter((one) => isLive(one) || one === reopened)
    .map(({ id }) => id);
  return deadlocks(
    ids,
    edges.filter(({ from, to }) => ids.includes(from) && ids.includes(to)),
  );
}

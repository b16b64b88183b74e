// What is known of a running worker. It is kept outside the log.
import { parseKind, type Scope } from "@foldwork/events";

/** The options by which a worker chooses its work. */
export interface Takes {
  readonly allNamespaces?: boolean;
  readonly allRealms?: boolean;
  readonly jobs?: readonly string[];
  readonly labels?: readonly string[];
  readonly skills?: readonly string[];
  readonly under?: string;
  readonly backend?: string;
  readonly instance?: string;
  readonly handlers?: readonly string[];
  readonly names?: readonly string[];
}

export const workerKinds = [
  "items",
  "jobs",
  "mailboxes",
  "outbox",
  "schedules",
  "runs",
  "mcp",
] as const;

export interface Presence extends Scope {
  readonly id: string;
  /** The method of `workers` that started it, or `mcp` for an agent's session. */
  readonly kind: (typeof workerKinds)[number];
  readonly owner: string;
  readonly host: string | null;
  readonly takes: Takes;
  readonly seenAt: string;
  /** False once it has not been seen for 45 s. A worker that has stopped is not listed at all. */
  readonly alive: boolean;
}

export function worksIn({ realm, namespace, takes }: Presence, scope: Scope): boolean {
  if (takes.allRealms) return true;
  return realm === scope.realm && (takes.allNamespaces === true || namespace === scope.namespace);
}

/** The fields of an item that decide who may claim it. */
interface Demands extends Scope {
  readonly job?: string;
  readonly jobVersion?: number;
  readonly anyVersion?: true;
  readonly labels: readonly string[];
  readonly requires?: readonly string[];
  readonly assignedTo?: string;
}

/** A worker's `under` is not followed, and an agent over MCP names its skills anew at each claim. */
export function mayTake(worker: Presence, item: Demands): boolean {
  const { kind, owner, takes } = worker;
  const { job, jobVersion = 1, anyVersion, labels, requires = [], assignedTo = owner } = item;
  const isOfKind =
    job === undefined
      ? kind === "items" || kind === "mcp"
      : (takes.jobs ?? [])
          .map(parseKind)
          .some(({ name, version = 1 }) => name === job && (anyVersion || version === jobVersion));
  return (
    isOfKind &&
    worksIn(worker, item) &&
    assignedTo === owner &&
    (takes.labels ?? []).every((label) => labels.includes(label)) &&
    (kind === "mcp" || requires.every((skill) => takes.skills?.includes(skill)))
  );
}

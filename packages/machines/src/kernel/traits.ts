// What an operation declares about itself, so that no other code has to know it by name.

import type { Mode } from "@foldwork/events";

/** The binding rights that a command on an item can require. */
export type BindingRight =
  "addEvidence" | "update" | "escalate" | "block" | "close" | "renew" | "finish";

/** How the client, the HTTP handler and the CLI call an operation. */
export interface CallTraits {
  /** The operation takes a lease, and may find nothing to take. */
  readonly claims?: true;
  /**
   * The input field that limits how long a call may wait. Over HTTP, a long wait is split into
   * several requests.
   */
  readonly waits?: "waitMs" | "timeoutMs";
  /** Running the command twice does no harm, so the client retries it without a request id. */
  readonly repeatable?: true;
}

/** What `authorize` checks for an external caller, in addition to the operation's `right`. */
export interface AccessTraits {
  /**
   * The kind of thing that the input names. An item or a run must be exposed to the caller. The
   * caller's bindings apply to an item or to the ends of an edge. A binding or a request must be
   * the caller's own.
   */
  readonly subject?: "item" | "edge" | "run" | "binding" | "request";
  /**
   * For a command on an item: the right, or one of the modes, that the caller's binding to that
   * item must have. Without this trait a bound caller is refused. With `ignored`, a binding
   * neither allows nor forbids the command.
   */
  readonly binding?: BindingRight | readonly Mode[] | "ignored";
  /** The holder of the item's lease may run the command, whatever its binding allows. */
  readonly holderMay?: true;
  /** While nobody holds the item, its creator may run this `hold` command. */
  readonly creatorMay?: true;
  /** The command removes an edge. The caller must have created the edge, or own its item. */
  readonly removesEdge?: true;
  /** The command creates items. A binding to their parent must have the right `createChild`. */
  readonly createsItems?: true;
  /** The operation searches ready items, and skips those that the caller's bindings forbid. */
  readonly searchesItems?: true;
  /**
   * Which of the application's definitions the input refers to. `engine/access/exposure.ts` checks
   * each kind.
   */
  readonly exposure?:
    | "newJobs"
    | "jobNames"
    | "newTask"
    | "backend"
    | "runNames"
    | "handlers"
    | "reportedItem"
    | "usersSchema";
  /** The operation is never available to external callers. */
  readonly localOnly?: true;
}

export interface Traits extends CallTraits, AccessTraits {}

import type { JsonInput, Ref, RetryPolicy } from "@foldwork/events";
import type {
  ClaimedMailbox,
  Mailbox,
  Page,
  PageOptions,
  ReachOptions,
  Signal,
} from "@foldwork/projections";
import type { CommandOptions } from "../../kernel/command-context.ts";
import type {
  ClaimOptions,
  FailOptions,
  ReleaseOptions,
  RenewOptions,
  TokenOptions,
} from "../../kernel/lease.ts";
import type { ListOptions } from "../../kernel/query.ts";

/** What `mailboxes.signal` takes. */
export interface NewSignal {
  readonly reason: string;
  /** What it is about: an id, or a pointer to something outside. */
  readonly ref?: string | Ref;
  readonly payload?: JsonInput;
}

/** How a batch is tried again. */
interface RetryOptions {
  readonly retry?: Partial<RetryPolicy>;
}

/** Which mailboxes a claim or a worker takes. */
export interface MailboxFilter extends ReachOptions, RetryOptions {
  /** Only targets of this kind: "agent" for `agent:a` and `agent:b`. */
  readonly kind?: string;
}

/** The queries on mailboxes. */
export interface MailboxQueries {
  /** The mailbox, or `undefined`. */
  get(target: string): Promise<Mailbox | undefined>;
  /** All by target, or with `waiting` those that have a pending batch, longest waiting first. */
  list(
    filter?: { readonly waiting?: boolean; readonly parked?: boolean } & ListOptions,
  ): Promise<Page<Mailbox>>;
  /** The signals `from` one sequence number `to` another, both included. Cleared ones are gone. */
  signals(
    target: string,
    range?: { readonly from?: number; readonly to?: number } & PageOptions,
  ): Promise<Page<Signal>>;
}

/** Wake-ups for targets. Each command returns the mailbox as it then stands. */
export interface Mailboxes extends MailboxQueries {
  /** Takes the next sequence number, and merges into the pending batch. */
  signal(
    target: string,
    signal: NewSignal & CommandOptions,
    options?: CommandOptions,
  ): Promise<Mailbox>;
  /** Makes the pending batch the processing one, or gives `undefined` when no wake-up is due. */
  claim(
    target: string,
    options: ClaimOptions & RetryOptions & CommandOptions,
  ): Promise<ClaimedMailbox | undefined>;
  /** Claims the mailbox that has waited longest, or gives `undefined`. */
  claimNext(
    options: ClaimOptions & MailboxFilter & CommandOptions,
  ): Promise<ClaimedMailbox | undefined>;
  /** Makes a lease last at least `leaseMs` from now. */
  renew(target: string, options: RenewOptions & CommandOptions): Promise<Mailbox>;
  /** Notes which execution handles the batch. */
  bind(
    target: string,
    options: { execution: string } & TokenOptions & CommandOptions,
  ): Promise<Mailbox>;
  /** Drops the processing batch. */
  complete(target: string, options: TokenOptions & CommandOptions): Promise<Mailbox>;
  /** Puts the batch back ahead of the pending one. It does not use up an attempt. */
  release(target: string, options: ReleaseOptions & CommandOptions): Promise<Mailbox>;
  /** Puts the batch back for after the retry delay, or parks the mailbox when no attempt is left. */
  fail(target: string, options: FailOptions & CommandOptions): Promise<Mailbox>;
  /** Gives a parked mailbox its attempts again. */
  requeue(target: string, options?: CommandOptions): Promise<Mailbox>;
  /** Drops the pending batch. */
  clear(target: string, options?: CommandOptions): Promise<Mailbox>;
  /** Drops an idle mailbox and its signals. A later signal starts a new one, from 1. */
  remove(target: string, options?: CommandOptions): Promise<Mailbox>;
}

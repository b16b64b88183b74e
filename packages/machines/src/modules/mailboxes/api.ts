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
  /** What the signal is about: an id, or a reference to something outside the store. */
  readonly ref?: string | Ref;
  readonly payload?: JsonInput;
}

/** The retry policy for a batch of signals. */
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
  /**
   * Lists mailboxes by target. With `waiting`, lists only mailboxes that have a pending batch,
   * longest waiting first.
   */
  list(
    filter?: { readonly waiting?: boolean; readonly parked?: boolean } & ListOptions,
  ): Promise<Page<Mailbox>>;
  /**
   * The signals `from` one sequence number `to` another, inclusive. Cleared signals are omitted.
   */
  signals(
    target: string,
    range?: { readonly from?: number; readonly to?: number } & PageOptions,
  ): Promise<Page<Signal>>;
}

/** Mailboxes collect the signals that wake a target. Each command returns the updated mailbox. */
export interface Mailboxes extends MailboxQueries {
  /** Adds a signal, with the next sequence number, to the target's pending batch. */
  signal(
    target: string,
    signal: NewSignal & CommandOptions,
    options?: CommandOptions,
  ): Promise<Mailbox>;
  /** Moves the pending batch to processing, or returns `undefined` if no wake-up is due. */
  claim(
    target: string,
    options: ClaimOptions & RetryOptions & CommandOptions,
  ): Promise<ClaimedMailbox | undefined>;
  /** Claims the mailbox that has waited longest, or returns `undefined`. */
  claimNext(
    options: ClaimOptions & MailboxFilter & CommandOptions,
  ): Promise<ClaimedMailbox | undefined>;
  /** Makes a lease last at least `leaseMs` from now. */
  renew(target: string, options: RenewOptions & CommandOptions): Promise<Mailbox>;
  /** Records which execution handles the batch. */
  bind(
    target: string,
    options: { execution: string } & TokenOptions & CommandOptions,
  ): Promise<Mailbox>;
  /** Drops the processing batch. */
  complete(target: string, options: TokenOptions & CommandOptions): Promise<Mailbox>;
  /** Puts the batch back ahead of the pending signals, without using an attempt. */
  release(target: string, options: ReleaseOptions & CommandOptions): Promise<Mailbox>;
  /**
   * Puts the batch back to be retried after a delay, or parks the mailbox if no attempt is left.
   */
  fail(target: string, options: FailOptions & CommandOptions): Promise<Mailbox>;
  /** Resets a parked mailbox's attempts, so that it can be claimed again. */
  requeue(target: string, options?: CommandOptions): Promise<Mailbox>;
  /** Drops the pending batch. */
  clear(target: string, options?: CommandOptions): Promise<Mailbox>;
  /** Drops an idle mailbox and its signals. A later signal starts a new one, from 1. */
  remove(target: string, options?: CommandOptions): Promise<Mailbox>;
}

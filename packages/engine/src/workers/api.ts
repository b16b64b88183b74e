import { requireFunction, validateNow } from "@foldwork/events";
import {
  type Held,
  itemQueue,
  type MailboxFilter,
  mailboxQueue,
  type Queue,
  type ReadyFilter,
} from "@foldwork/machines";
import { type Access, type ClaimedItem, type ClaimedMailbox, reachOf } from "@foldwork/projections";
import { admit, type Runtime } from "../runtime.ts";
import type { Writer } from "../write/writer.ts";
import type { Job } from "./job.ts";
import { RunningWorker } from "./loop.ts";
import {
  type Handler,
  type HandlerContext,
  type Worker,
  type WorkerOptions,
  workerOptions,
} from "./worker.ts";

/** Starts workers. Each claims work, renews its leases, and settles it when the handler ends. */
export interface Workers {
  /** An item is completed, or submitted if its policy needs confirming. */
  items(options: WorkerOptions & ReadyFilter, handler: Handler<ClaimedItem>): Worker;
  /** The handler gets a mailbox whose `processing` batch is its wake-up. */
  mailboxes(options: WorkerOptions & MailboxFilter, handler: Handler<ClaimedMailbox>): Worker;
}

export function workersApi(runtime: Runtime, writer: Writer, access: Access): Workers {
  const start = <Filter extends object, Work extends Held>(
    queue: Queue<Filter, Work>,
    options: unknown,
    handle: (job: Job<Work>) => unknown,
  ): Worker => {
    admit(runtime);
    const what = `workers.${queue.name}`;
    const own = validateNow(workerOptions, options, what);
    const { owner, concurrency, leaseMs, graceMs, ...rest } = Object(options);
    const filter = validateNow<Filter>(queue.filter, rest, what);
    reachOf(access, filter);
    return new RunningWorker({ runtime, writer, access }, queue, { ...filter, ...own }, handle);
  };
  return {
    items: (options, handler) => start(itemQueue, options, calling(handler)),
    mailboxes: (options, handler) => start(mailboxQueue, options, calling(handler)),
  };
}

function calling<Work extends Held>(handler: Handler<Work>): (job: Job<Work>) => unknown {
  requireFunction(handler, "a worker");
  return (job) => handler(job.work, contextOf(job));
}

function contextOf<Work extends Held>({ signal, settle }: Job<Work>): HandlerContext {
  return { signal, settle: settle as HandlerContext["settle"] };
}

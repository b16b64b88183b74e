import { kindOfJob, propertiesOf, requireFunction, validateNow } from "@foldwork/events";
import type { ClaimFilter, Search } from "@foldwork/machines";
import {
  type HandlerFilter,
  type Held,
  itemQueue,
  type MailboxFilter,
  mailboxQueue,
  outboxQueue,
  type Queue,
  runQueue,
  scheduleQueue,
  type TaskFilter,
} from "@foldwork/machines";
import {
  type ClaimedItem,
  type ClaimedMailbox,
  type ClaimedTask,
  reachOf,
} from "@foldwork/projections";
import type { Job } from "../jobs/define.ts";
import { handleJob } from "../jobs/handler.ts";
import { Isolation } from "../jobs/isolation.ts";
import { jobQueue, versionsOf } from "../jobs/queue.ts";
import { retainInBackground } from "../retention/retain.ts";
import {
  type CoordinatorOptions,
  coordinatorHandler,
  coordinatorOptions,
} from "../runs/coordinator.ts";
import { asHandlerExecutor, checkExecutor, type Executor } from "../runs/executor.ts";
import { PollFailures } from "../runs/poll-failures.ts";
import { Poller } from "../runs/poller.ts";
import { admit } from "../runtime.ts";
import type { Assignment } from "../workers/assignment.ts";
import type { Roster } from "../workers/operations.ts";
import type { ClaimGate } from "../workers/running-worker.ts";
import { RunningWorker } from "../workers/running-worker.ts";
import { occurrenceHandler, type ScheduleHandlers } from "../workers/schedules.ts";
import { type Handler, type Worker, type WorkerOptions, workerOptions } from "../workers/worker.ts";
import type { Host } from "../write/host.ts";

/**
 * Starts workers. Each worker claims work, renews its leases, and settles the work when the handler
 * ends.
 */
export interface Workers extends Roster {
  /**
   * Handles items. When the handler returns, the item is completed, or submitted if its policy
   * requires confirmation.
   */
  items(options: WorkerOptions & ClaimFilter, handler: Handler<ClaimedItem>): Worker;
  /** Runs these jobs, and nothing else. Groups and scopes take turns unless `fair` is false. */
  jobs(options: WorkerOptions & ClaimFilter, jobs: readonly Job[]): Worker;
  /**
   * Handles mailboxes. The mailbox's `processing` field holds the batch of signals that woke it.
   */
  mailboxes(options: WorkerOptions & MailboxFilter, handler: Handler<ClaimedMailbox>): Worker;
  /** Delivers outbox tasks through the handler, which may get the same task again after a crash. */
  outbox(options: WorkerOptions & TaskFilter, handler: Handler<ClaimedTask>): Worker;
  /**
   * Delivers due occurrences: those that target an item or a mailbox, and those of the given
   * handlers.
   */
  schedules(options: WorkerOptions & HandlerFilter, handlers?: ScheduleHandlers): Worker;
  /** Coordinates runs, 100 at once by default, and has the executor do their steps. */
  runs(options: WorkerOptions & CoordinatorOptions, executor: Executor): Worker;
}

export function workersApi(host: Host): Omit<Workers, keyof Roster> {
  const { runtime, access } = host;
  const start = <Filter extends object, Work extends Held>(
    queue: Queue<Filter, Work>,
    options: unknown,
    handle: (assignment: Assignment<Work>) => unknown,
    gate?: ClaimGate,
  ): RunningWorker<Filter, Work> => {
    admit(runtime);
    const what = `workers.${queue.name}`;
    const own = validateNow(workerOptions, options, what);
    const { owner, concurrency, leaseMs, graceMs, timeoutMs, ...rest } = propertiesOf(options);
    const filter = validateNow<Filter>(queue.filter, rest, what);
    reachOf(access, filter);
    retainInBackground(host);
    return new RunningWorker(host, queue, { ...filter, ...own }, handle, gate);
  };
  return {
    items: (options, handler) =>
      start<Search, ClaimedItem>(itemQueue, options, calling(handler), new Isolation(runtime.time)),
    jobs(options, jobs) {
      const versions = versionsOf(jobs);
      const isolation = new Isolation(runtime.time);
      return start(
        jobQueue(versions, isolation),
        { ...options, jobs: [...versions.values()].flat().map(kindOfJob) },
        (assignment) => handleJob(assignment, versions),
        isolation,
      );
    },
    mailboxes: (options, handler) =>
      start(mailboxQueue, options, calling(handler), new Isolation(runtime.time)),
    outbox: (options, handler) =>
      start(outboxQueue, options, calling(handler), new Isolation(runtime.time)),
    schedules(options, handlers = {}) {
      const { names, fire } = occurrenceHandler(handlers);
      const wanted = names?.filter((name) => options?.handlers?.includes(name) ?? true);
      return start(scheduleQueue, { ...options, handlers: wanted ?? options?.handlers }, fire);
    },
    runs(options, executor) {
      checkExecutor(executor);
      const own = validateNow(coordinatorOptions, options, "workers.runs");
      const { pollMs, pageSize, maxPollFailures, concurrency = 100, ...rest } = options;
      const { leaseMs, timeoutMs } = validateNow(workerOptions, options, "workers.runs");
      const reach = { allNamespaces: options.allNamespaces, allRealms: options.allRealms };
      const filter = { ...reach, names: options.names };
      const pollFailures = new PollFailures(own.maxPollFailures, runtime.outages);
      const awaitedBy: object[] = [runtime];
      const setting = {
        ...own,
        runtime,
        executor: asHandlerExecutor(executor, awaitedBy),
        pollFailures,
        concurrency,
        leaseMs,
        timeoutMs,
      };
      const worker = start(
        runQueue,
        { ...rest, concurrency },
        coordinatorHandler(setting, access, reach),
      );
      awaitedBy.push(worker);
      return worker.alongside((place) => new Poller(setting, place, filter).run());
    },
  };
}

function calling<Work extends Held>(
  handler: Handler<Work>,
): (assignment: Assignment<Work>) => unknown {
  requireFunction(handler, "a worker");
  return (assignment) => assignment.call((context) => handler(assignment.work, context), {});
}

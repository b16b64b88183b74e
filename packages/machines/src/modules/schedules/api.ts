import type { JsonInput, OccurrencePhase, Trigger } from "@foldwork/events";
import type {
  Occurrence,
  Page,
  PageOptions,
  ReachOptions,
  Receipt,
  SchedulePhase,
} from "@foldwork/projections";
import type { RevisionOptions } from "../../kernel/checks.ts";
import type { CommandOptions } from "../../kernel/command-context.ts";
import type {
  BatchOptions,
  FailOptions,
  ReleaseOptions,
  RenewOptions,
  TokenOptions,
} from "../../kernel/lease.ts";
import type { ListOptions, OrderOptions } from "../../kernel/query.ts";
import type { NewSchedule, SchedulePatch, Targeting } from "./inputs.ts";
import type { Schedule } from "./load.ts";
import type { TargetState } from "./occurrence-rules.ts";
import type * as driving from "./queue.ts";

/** The filter of `schedules.list`. */
interface ScheduleFilter extends ListOptions {
  /** Active and paused ones by default. */
  readonly phase?: SchedulePhase | readonly SchedulePhase[];
  /** Only schedules that have all of these labels. */
  readonly labels?: readonly string[];
}

/** The filter of `schedules.occurrences`. */
interface OccurrenceFilter extends ListOptions, OrderOptions {
  readonly scheduleId?: string;
  readonly phase?: OccurrencePhase | readonly OccurrencePhase[];
  /** Due at this time or later. */
  readonly from?: Date | string;
  /** Due at this time or earlier. */
  readonly to?: Date | string;
}

/** The queries on schedules. */
export interface ScheduleQueries {
  /** The schedule, even if it is deleted, or `undefined` if there is none. */
  get(id: string): Promise<Schedule | undefined>;
  /** Lists schedules in order of id. */
  list(filter?: ScheduleFilter): Promise<Page<Schedule>>;
  /** Lists occurrences in order of due time. */
  occurrences(filter?: OccurrenceFilter): Promise<Page<Occurrence>>;
  /** The outcomes of a schedule's occurrences, or of the occurrence with this `ordinal`. */
  receipts(
    id: string,
    filter?: { readonly ordinal?: number } & PageOptions,
  ): Promise<Page<Receipt>>;
  /** When a driver next has work to do, which may be in the past, or `null` if it has none. */
  nextActionAt(options?: ReachOptions): Promise<string | null>;
  /**
   * The next `count` times (5 by default) of a trigger, or of the schedule with this id. The times
   * are strictly later than `after`, which is now by default.
   */
  preview(
    of: Trigger<Date | string> | string,
    options?: { readonly after?: Date | string; readonly count?: number },
  ): Promise<string[]>;
}

/** Which occurrences a claim or a worker takes. */
export interface HandlerFilter extends ReachOptions {
  /** The names of the handlers; any by default. */
  readonly handlers?: readonly string[];
}

type Options = RevisionOptions & CommandOptions;

/** How a change to a schedule treats its live occurrences. */
interface ChangeOptions {
  /**
   * Let the occurrences that are already due finish, under the new settings. By default they are
   * superseded.
   */
  readonly finishDue?: boolean;
}

interface TypedSchedules {
  /** Creates a schedule whose target is a job's definition. */
  create<Input>(
    schedule: Targeting<NewSchedule, Input> & CommandOptions,
    options?: CommandOptions,
  ): Promise<Schedule>;
  /** Creates or updates a schedule whose target is a job's definition. */
  upsert<Input>(
    schedule: Targeting<NewSchedule, Input> & { readonly id: string } & ChangeOptions &
      CommandOptions,
    options?: ChangeOptions & CommandOptions,
  ): Promise<Schedule>;
  /** Changes a schedule, and gives it a job's definition as its target. */
  update<Input>(
    id: string,
    patch: Targeting<SchedulePatch, Input> & ChangeOptions & Options,
    options?: ChangeOptions & Options,
  ): Promise<Schedule>;
}

/** The commands on schedules. */
export type Schedules = TypedSchedules & NamedSchedules;

/** Schedules deliver work at set times. Commands on a claimed occurrence take its `key`. */
export interface NamedSchedules extends ScheduleQueries {
  /** Creates a schedule, and plans its first occurrences. */
  create(schedule: NewSchedule & CommandOptions, options?: CommandOptions): Promise<Schedule>;
  /**
   * Creates the schedule, or updates it to match. Does nothing if it already matches. A paused
   * schedule stays paused.
   */
  upsert(
    schedule: NewSchedule & { readonly id: string } & ChangeOptions & CommandOptions,
    options?: ChangeOptions & CommandOptions,
  ): Promise<Schedule>;
  /** Changes a schedule. A new trigger, target or policy supersedes the live occurrences. */
  update(
    id: string,
    patch: SchedulePatch & ChangeOptions & Options,
    options?: ChangeOptions & Options,
  ): Promise<Schedule>;
  /**
   * Restarts a schedule that stopped firing because the clock once ran ahead. No time fires twice,
   * unless `refire` is set.
   */
  rewind(id: string, options?: { readonly refire?: boolean } & Options): Promise<Schedule>;
  /**
   * Pauses a schedule: nothing is claimed or misfired until `resume`. Work in flight may finish.
   */
  pause(id: string, options?: Options): Promise<Schedule>;
  /** Resumes a schedule. Its misfire policy decides which of the missed times fire. */
  resume(id: string, options?: Options): Promise<Schedule>;
  /** Supersedes the live occurrences, and plans no more. */
  delete(id: string, options?: Options): Promise<Schedule>;
  /** Fires once now, under the overlap policy. */
  trigger(id: string, options?: Options): Promise<Occurrence>;
  /**
   * Does all that is due: plans occurrences, records misfires and expired leases, and delivers
   * item, job and mailbox targets.
   */
  tick(options?: ReachOptions & CommandOptions): Promise<driving.TickReport>;
  /** Ticks, then claims the due occurrences of handler targets, oldest first. */
  claim(
    options: BatchOptions & HandlerFilter & CommandOptions,
  ): Promise<readonly driving.ClaimedOccurrence[]>;
  /** Makes a lease last at least `leaseMs` from now. */
  renew(key: string, options: RenewOptions & CommandOptions): Promise<Occurrence>;
  /**
   * Starts the delivery of a claimed occurrence. Call the handler only if the returned phase is
   * `dispatching`: a pause, or a busy or missing `target`, may prevent that.
   */
  dispatch(
    key: string,
    options: { readonly target?: TargetState } & TokenOptions & CommandOptions,
  ): Promise<Occurrence>;
  /**
   * Records that the target took the work. The target must `complete` or `fail` the occurrence
   * before the lease expires.
   */
  accept(
    key: string,
    options: { readonly leaseMs?: number } & TokenOptions & CommandOptions,
  ): Promise<Occurrence>;
  /** Releases a claimed occurrence, without using an attempt. */
  release(key: string, options: ReleaseOptions & CommandOptions): Promise<Occurrence>;
  /** Records that the work was done. */
  complete(
    key: string,
    options: TokenOptions & ReportOptions & CommandOptions,
  ): Promise<Occurrence>;
  /** Schedules a retry, or ends the occurrence as `delivery_failed` when no attempt is left. */
  fail(key: string, options: FailOptions & ReportOptions & CommandOptions): Promise<Occurrence>;
}

/** What to store in an occurrence's receipt. */
interface ReportOptions {
  /** A description of at most 4,096 characters. For `fail`, the default is the reason. */
  readonly detail?: string;
  readonly result?: JsonInput;
}

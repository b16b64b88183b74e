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
import type { NewSchedule, SchedulePatch } from "./inputs.ts";
import type { Schedule } from "./load.ts";
import type { TargetState } from "./occurrence-rules.ts";
import type * as driving from "./queue.ts";

/** Which schedules a list holds. */
interface ScheduleFilter extends ListOptions {
  /** Active and paused ones by default. */
  readonly phase?: SchedulePhase | readonly SchedulePhase[];
  /** Only those that have all of these. */
  readonly labels?: readonly string[];
}

/** Which occurrences a list holds. */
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
  /** The schedule, a deleted one too, or `undefined`. */
  get(id: string): Promise<Schedule | undefined>;
  /** Schedules by id. */
  list(filter?: ScheduleFilter): Promise<Page<Schedule>>;
  /** Occurrences by their due time. */
  occurrences(filter?: OccurrenceFilter): Promise<Page<Occurrence>>;
  /** What came of a schedule's occurrences, or of one of them, by ordinal. */
  receipts(
    id: string,
    filter?: { readonly ordinal?: number } & PageOptions,
  ): Promise<Page<Receipt>>;
  /** When a driver next has something to do, which may be past, or `null`. */
  nextActionAt(options?: ReachOptions): Promise<string | null>;
  /** The times of a trigger, or of the schedule with this id, strictly `after` an instant, by default now; 5 of them by default. */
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

/** What a change does to the occurrences that are live. */
interface ChangeOptions {
  /** Let those that are already due finish, under the new settings. By default they are superseded. */
  readonly finishDue?: boolean;
}

/** Things that happen on time. A holder's commands take the occurrence's `key`. */
export interface Schedules extends ScheduleQueries {
  /** Makes a schedule, and plans its first occurrences. */
  create(schedule: NewSchedule & CommandOptions, options?: CommandOptions): Promise<Schedule>;
  /** Makes the schedule be this. If it is already, nothing happens; a pause stays. */
  upsert(
    schedule: NewSchedule & { readonly id: string } & ChangeOptions & CommandOptions,
    options?: ChangeOptions & CommandOptions,
  ): Promise<Schedule>;
  /** A new trigger, target or policy supersedes the live occurrences. */
  update(
    id: string,
    patch: SchedulePatch & ChangeOptions & Options,
    options?: ChangeOptions & Options,
  ): Promise<Schedule>;
  /** Revives a schedule that a clock running ahead has silenced. No time fires twice, unless told to `refire`. */
  rewind(id: string, options?: { readonly refire?: boolean } & Options): Promise<Schedule>;
  /** Nothing is claimed or misfired until `resume`. Work in flight may finish. */
  pause(id: string, options?: Options): Promise<Schedule>;
  /** The misfire policy decides on the times that came meanwhile. */
  resume(id: string, options?: Options): Promise<Schedule>;
  /** Supersedes the live occurrences, and plans no more. */
  delete(id: string, options?: Options): Promise<Schedule>;
  /** Fires once now, under the overlap policy. */
  trigger(id: string, options?: Options): Promise<Occurrence>;
  /** Plans, misfires, records expiries, and delivers item and mailbox targets. */
  tick(options?: ReachOptions & CommandOptions): Promise<driving.TickReport>;
  /** Ticks, then takes the due occurrences of handler targets, oldest first. */
  claim(
    options: BatchOptions & HandlerFilter & CommandOptions,
  ): Promise<readonly driving.ClaimedOccurrence[]>;
  /** Makes a lease last at least `leaseMs` from now. */
  renew(key: string, options: RenewOptions & CommandOptions): Promise<Occurrence>;
  /** Call the handler only if this gives `dispatching`. A pause or the `target` may prevent it. */
  dispatch(
    key: string,
    options: { readonly target?: TargetState } & TokenOptions & CommandOptions,
  ): Promise<Occurrence>;
  /** The target took the work. It must `complete` or `fail` it before the lease runs out. */
  accept(
    key: string,
    options: { readonly leaseMs?: number } & TokenOptions & CommandOptions,
  ): Promise<Occurrence>;
  /** Gives an occurrence back. It does not use up an attempt. */
  release(key: string, options: ReleaseOptions & CommandOptions): Promise<Occurrence>;
  /** Records that the work was done. */
  complete(
    key: string,
    options: TokenOptions & ReportOptions & CommandOptions,
  ): Promise<Occurrence>;
  /** Schedules a retry, or ends it as `delivery_failed` when no attempt is left. */
  fail(key: string, options: FailOptions & ReportOptions & CommandOptions): Promise<Occurrence>;
}

/** What an occurrence's receipt is to keep. */
interface ReportOptions {
  /** At most 4,096 characters. For `fail` it is the reason by default. */
  readonly detail?: string;
  readonly result?: JsonInput;
}

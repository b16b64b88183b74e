import type { EventsOf, EventType } from "@foldwork/events";
import type { Key, Projection, ProjectionReader, RecordedRequest } from "@foldwork/projections";
import type { Attention, AttentionQueries } from "./modules/attention/api.ts";
import type { EdgeQueries, Edges } from "./modules/edges/api.ts";
import type { ItemQueries, Items } from "./modules/items/api.ts";
import type { JobQueries, Jobs } from "./modules/jobs/api.ts";
import type { LimitQueries, Limits } from "./modules/limits/api.ts";
import type { Mailboxes, MailboxQueries } from "./modules/mailboxes/api.ts";
import type { Outbox, OutboxQueries } from "./modules/outbox/api.ts";
import type { RecordQueries, Records } from "./modules/records/api.ts";
import type { RecordFamily } from "./modules/records/define.ts";
import type { RunQueries, Runs } from "./modules/runs/api.ts";
import type { ScheduleQueries, Schedules } from "./modules/schedules/api.ts";

/** Every query, and no command. */
export interface View {
  readonly items: ItemQueries;
  readonly jobs: JobQueries;
  readonly limits: LimitQueries;
  readonly edges: EdgeQueries;
  readonly attention: AttentionQueries;
  readonly mailboxes: MailboxQueries;
  readonly outbox: OutboxQueries;
  readonly schedules: ScheduleQueries;
  readonly runs: RunQueries;
  /** The queries on one of your families of records. */
  records<Input, Data, Indexes>(
    family: RecordFamily<Input, Data, Indexes>,
  ): RecordQueries<Data, Indexes>;
  /** The queries on one of your projections. */
  projection<Row, Indexes, K extends Key>(
    projection: Projection<Row, Indexes, K>,
  ): ProjectionReader<Row, Indexes, K>;
  /**
   * One stream's events, oldest first. In a command or a transaction, this includes the events
   * emitted so far.
   */
  events<const Types extends readonly EventType[] = readonly string[]>(options: {
    readonly stream: string;
    readonly types?: Types;
    /** The last `seq` already seen; 0 by default. */
    readonly after?: number;
  }): AsyncGenerator<EventsOf<Types>, void>;
  /** The request that was recorded under a `requestId`, or `undefined`. */
  request(id: string): Promise<RecordedRequest | undefined>;
}

/** Every built-in module's commands and queries. */
export interface Modules extends View {
  readonly items: Items;
  readonly jobs: Jobs;
  readonly limits: Limits;
  readonly edges: Edges;
  readonly attention: Attention;
  readonly mailboxes: Mailboxes;
  readonly outbox: Outbox;
  readonly schedules: Schedules;
  readonly runs: Runs;
  /** The commands and queries on a record family that was passed to `openEngine`. */
  records<Input, Data, Indexes>(
    family: RecordFamily<Input, Data, Indexes>,
  ): Records<Input, Data, Indexes>;
}

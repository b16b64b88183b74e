import { type Attention, attentionApi } from "./attention/api.ts";
import type { Runner } from "./built-in.ts";
import { type Edges, edgesApi } from "./edges/api.ts";
import { type Items, itemsApi } from "./items/api.ts";
import { type Mailboxes, mailboxesApi } from "./mailboxes/api.ts";
import { type Outbox, outboxApi } from "./outbox/api.ts";
import { type Records, recordsApi } from "./records/api.ts";
import type { RecordFamily } from "./records/define.ts";
import { type Runs, runsApi } from "./runs/api.ts";
import { type Schedules, schedulesApi } from "./schedules/api.ts";
import { createView, type View } from "./view.ts";

/** Every built-in module's commands and queries. */
export interface Modules extends View {
  readonly items: Items;
  readonly edges: Edges;
  readonly attention: Attention;
  readonly mailboxes: Mailboxes;
  readonly outbox: Outbox;
  readonly schedules: Schedules;
  readonly runs: Runs;
  /** One of the families of records that were passed to `openEngine`. */
  records<Input, Data, Indexes>(
    family: RecordFamily<Input, Data, Indexes>,
  ): Records<Input, Data, Indexes>;
}

export function createModules(runner: Runner): Modules {
  const { projection, request } = createView(runner.query);
  return {
    projection,
    request,
    items: itemsApi(runner),
    edges: edgesApi(runner),
    attention: attentionApi(runner),
    mailboxes: mailboxesApi(runner),
    outbox: outboxApi(runner),
    schedules: schedulesApi(runner),
    runs: runsApi(runner),
    records: (family) => recordsApi(runner, family),
  };
}

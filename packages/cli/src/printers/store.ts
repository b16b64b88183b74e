import type {
  ConsumerStatus,
  LoggedEvent,
  RetentionPolicy,
  Scope,
  StoredRecord,
} from "@foldwork/engine";
import type { CommandOverride, Presentation } from "../derive/run.ts";
import type { Columns } from "../output.ts";
import { cell, shorten, span } from "../text.ts";

export const consumerColumns: Columns<ConsumerStatus> = {
  consumer: (one) => one.name,
  scope: (one) => `${one.realm}/${one.namespace}`,
  checkpoint: (one) => one.checkpoint,
  lag: (one) => one.lag,
  holder: (one) => one.holder,
  fault: (one) => one.fault?.message,
};

const event: Columns<LoggedEvent> = {
  seq: (one) => one.seq,
  at: (one) => one.at,
  type: (one) => one.type,
  actor: (one) => one.actor,
  data: (one) => shorten(cell(one.data), 120),
};

const record: Columns<StoredRecord> = {
  parent: (one) => one.parent,
  id: (one) => one.id,
  revision: (one) => one.revision,
  data: (one) => shorten(cell(one.data), 120),
};

const scope: Columns<Scope> = { realm: (one) => one.realm, namespace: (one) => one.namespace };

const policy: CommandOverride<RetentionPolicy> = {
  print: (value, { out }) =>
    out.fields(value, {
      ...Object.fromEntries(
        Object.entries(value).map(([kind, age]) => [
          kind,
          typeof age === "number" ? span(age) : age,
        ]),
      ),
      "all else": "is kept",
    }),
};

export const store: Presentation = {
  printers: {
    ConsumerStatus: { noun: "consumer", columns: consumerColumns },
    LoggedEvent: { noun: "event", columns: event },
    StoredRecord: { noun: "record", columns: record },
    RecordedRequest: { noun: "request" },
    Scope: { noun: "scope", columns: scope },
  },
  specials: { "retention.get": policy, "retention.set": policy },
};

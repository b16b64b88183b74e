import type { Roster } from "@foldwork/engine/portable";
// Builds the modules' methods from the catalogue, on top of a function that calls an operation by
// name.

import type { CommandOptions, ScopedEngine, Tx } from "@foldwork/engine";
import type { OperationDescription } from "@foldwork/engine/catalogue";
import { operations } from "@foldwork/engine/catalogue";
import {
  bindModule,
  bindModules,
  type Named,
  nameOf,
  type OperationSource,
} from "@foldwork/engine/portable";
import type { CallByName } from "@foldwork/events";

/** The engine's modules, without the methods that must run your code in the engine's process. */
export interface Modules
  extends Pick<
    ScopedEngine,
    | "items"
    | "jobs"
    | "limits"
    | "edges"
    | "attention"
    | "mailboxes"
    | "schedules"
    | "telemetry"
    | "consumers"
    | "request"
    | "why"
  > {
  readonly outbox: Omit<ScopedEngine["outbox"], "sink">;
  readonly runs: Tx["runs"];
  readonly workers: Roster;
  /** Returns the methods for a family of records, given its definition or its name. */
  readonly records: Tx["records"] & ((name: string) => ReturnType<Tx["records"]>);
  /** Returns the queries of an exposed projection, given its definition or its name. */
  readonly projection: Tx["projection"] & ((name: string) => ReturnType<Tx["projection"]>);
  /** Runs an exposed command. */
  readonly execute: Tx["execute"] &
    ((name: string, input: unknown, options?: CommandOptions) => Promise<unknown>);
}

export function modulesOver(call: CallByName): Modules {
  const source: OperationSource<OperationDescription> = {
    operationsOf(module, own) {
      const prefix = own === undefined ? module : `${module}.{name}`;
      const direct = operations.filter(
        ({ name }) => name.slice(0, name.lastIndexOf(".")) === prefix,
      );
      if (own === undefined) return direct;
      return direct.map((one) => ({ ...one, name: one.name.replace("{name}", () => nameOf(own)) }));
    },
    fieldsOf: ({ fields }) => fields.map(({ name }) => name),
    call: ({ name }, input, options) => call(name, input, options),
  };
  const all: object = Object.assign(bindModules(source), {
    telemetry: bindModule(source, "telemetry"),
    consumers: bindModule(source, "consumers"),
    workers: bindModule(source, "workers"),
    why: bindModule(source, "log").why,
    execute: (command: Named, input: unknown, options?: object) =>
      call(`commands.${nameOf(command)}`, input, options),
  });
  // The catalogue also has the engine-only operations, which the type of `bindModules` omits.
  return all as Modules;
}

// Makes the modules' methods from the catalogue's data, over any way of calling an operation by name.

import type { CommandOptions, ScopedEngine, Tx } from "@foldwork/engine";
import { operations } from "@foldwork/engine/catalogue";
import { enqueueingDefinitions, propertyOf, readArguments } from "@foldwork/events";

export type CallByName = ScopedEngine["~call"];
type Method = (...given: unknown[]) => Promise<unknown>;
type Named = string | { readonly name: string; readonly version?: number };

/** The engine's modules, without what needs code of yours beside the store. */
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
  > {
  readonly outbox: Omit<ScopedEngine["outbox"], "sink">;
  readonly runs: Tx["runs"];
  /** A family of records, or its name. */
  readonly records: Tx["records"] & ((name: string) => ReturnType<Tx["records"]>);
  /** An exposed projection, or its name. */
  readonly projection: Tx["projection"] & ((name: string) => ReturnType<Tx["projection"]>);
  /** Runs an exposed command. */
  readonly execute: Tx["execute"] &
    ((name: string, input: unknown, options?: CommandOptions) => Promise<unknown>);
}

const nameOf = (named: Named): string => (typeof named === "string" ? named : named.name);

export function modulesOver(call: CallByName): Modules {
  function methods(
    module: string,
    own = "",
    bound: readonly unknown[] = [],
  ): Record<string, Method> {
    const direct = operations.filter(({ name }) => name.slice(0, name.lastIndexOf(".")) === module);
    const entries = direct.map((operation): [string, Method] => [
      operation.name.slice(module.length + 1),
      async (...given) => {
        const fields = operation.fields.map(({ name }) => name);
        const { input, options } = readArguments(operation, fields, [...bound, ...given]);
        return call(
          operation.name.replace("{name}", () => own),
          input,
          options,
        );
      },
    ]);
    return Object.fromEntries(entries);
  }

  const plain = ["items", "limits", "edges", "mailboxes", "runs", "telemetry", "consumers"];
  const [jobs, schedules] = [methods("jobs"), methods("schedules")];
  const byName = {
    enqueue: async (...given: unknown[]) => jobs.enqueue?.(...given),
    enqueueMany: async (...given: unknown[]) => jobs.enqueueMany?.(...given),
  };
  const all: object = {
    ...Object.fromEntries(plain.map((module) => [module, methods(module)])),
    outbox: {
      ...methods("outbox"),
      settled: async (keys: unknown, { signal, ...rest }: { signal?: AbortSignal } = {}) =>
        void (await call("outbox.settled", { ...rest, keys }, { signal })),
    },
    attention: { ...methods("attention"), act: (id: string) => methods("attention.act", "", [id]) },
    jobs: {
      ...jobs,
      ...enqueueingDefinitions(byName),
      result: async (job: Named, id: string, { signal, ...rest }: { signal?: AbortSignal } = {}) =>
        propertyOf(
          await call("jobs.result", { ...rest, job: nameOf(job), id }, { signal }),
          "output",
        ),
    },
    schedules: {
      ...schedules,
      preview: (given: unknown, options?: object) =>
        schedules.preview?.({ ...options, [typeof given === "string" ? "id" : "trigger"]: given }),
    },
    records: (family: Named) => methods("records.{name}", nameOf(family)),
    projection: (projection: Named) => methods("projections.{name}", nameOf(projection)),
    execute: (command: Named, input: unknown, options?: object) =>
      call(`commands.${nameOf(command)}`, input, options),
    request: methods("requests").get,
  };
  // A type test holds the engine's interfaces equal to the same catalogue.
  return all as Modules;
}

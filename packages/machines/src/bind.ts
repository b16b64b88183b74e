// Turns operations into the methods that users call. The engine, a `tx`, a view and the client all
// bind here, so this file may need neither Node nor a schema.

import {
  enqueueingDefinitions,
  propertiesOf,
  propertyOf,
  readArguments,
  type Signature,
} from "@foldwork/events";
import type { Modules } from "./api.ts";
import type { CallTraits } from "./kernel/traits.ts";

/** A family of records, a projection or a job, or only its name. */
export type Named = string | { readonly name: string };

export const nameOf = (named: Named): string => (typeof named === "object" ? named?.name : named);

/** Where operations come from, and how one is called. */
export interface OperationSource<Op extends Signature & CallTraits = Signature & CallTraits> {
  /** The operations of a module. `own` is the user's family or projection, for `records` and `projections`. */
  operationsOf(module: string, own?: Named): Iterable<Op>;
  /** The names of the input's fields, or `undefined` if the input has several shapes. */
  fieldsOf(operation: Op): readonly string[] | undefined;
  call(operation: Op, input: unknown, options?: object): Promise<unknown>;
}

type Method = (...given: unknown[]) => Promise<unknown>;
type Methods = Record<string, Method>;

/** The methods of one module, as its documented interface `Api`. Each is called with the `bound` arguments before its own. */
export function bindModule<Api = Methods>(
  source: OperationSource,
  module: string,
  { own, bound = [] }: { own?: Named; bound?: readonly unknown[] } = {},
): Api {
  const methods: Methods = {};
  for (const operation of source.operationsOf(module, own)) {
    const { name } = operation;
    methods[name.slice(name.lastIndexOf(".") + 1)] = async (...given) => {
      const fields = source.fieldsOf(operation);
      const { input, options } = readArguments(operation, fields, [...bound, ...given]);
      if (operation.waits !== "timeoutMs") return source.call(operation, input, options);
      // A query that waits takes a signal, which is an option and no part of its input.
      const { signal, ...rest } = propertiesOf(input);
      return source.call(operation, rest, { signal });
    };
  }
  return methods as Api;
}

/**
 * The methods of every module in `Modules`. `extras` adds those that are not operations. A module
 * is bound at its first use, since each transaction and each scope has methods of its own.
 */
export function bindModules(
  source: OperationSource,
  extras: Partial<Record<"outbox" | "runs", () => object>> = {},
): Omit<Modules, "events"> {
  const cache: Record<string, object> = {};
  const cached = (module: string, complete?: (methods: Methods) => object | undefined): object => {
    if (cache[module]) return cache[module];
    const methods = bindModule(source, module);
    cache[module] = Object.assign(methods, complete?.(methods));
    return methods;
  };
  const all: Record<keyof Omit<Modules, "events">, unknown> = {
    get items() {
      return cached("items");
    },
    get jobs() {
      return cached("jobs", takingDefinitions);
    },
    get limits() {
      return cached("limits");
    },
    get edges() {
      return cached("edges");
    },
    get attention() {
      // A view has no commands, and so no handle to act through.
      const act = (id: string): Methods => bindModule(source, "attention.act", { bound: [id] });
      return cached("attention", ({ bind }) => bind && { act });
    },
    get mailboxes() {
      return cached("mailboxes");
    },
    get outbox() {
      return cached("outbox", extras.outbox);
    },
    get schedules() {
      return cached("schedules", ({ preview }) => ({
        preview: (given: unknown, options?: object) =>
          preview?.({ ...options, [typeof given === "string" ? "id" : "trigger"]: given }),
      }));
    },
    get runs() {
      return cached("runs", extras.runs);
    },
    records: (own: Named) => bindModule(source, "records", { own }),
    projection: (own: Named) => bindModule(source, "projections", { own }),
    request: (id: string) => bindModule(source, "requests").get?.(id),
  };
  // api.check.ts holds each documented interface equal to its module's operations.
  return all as Omit<Modules, "events">;
}

/** The methods of `jobs` that take a job's definition where the operation takes its name. */
function takingDefinitions({ enqueue, enqueueMany, result }: Methods): object {
  return {
    ...(enqueue && enqueueMany && enqueueingDefinitions({ enqueue, enqueueMany })),
    ...(result && {
      result: async (job: Named, id: string, options?: object) =>
        propertyOf(await result(nameOf(job), id, options), "output"),
    }),
  };
}

// Turns operations into the methods that users call. The engine, a `tx`, a view and the client all
// use this file, so it must not depend on Node or on any schema.

import {
  andThen,
  checkInput,
  enqueueingDefinitions,
  isJobType,
  kindOfJob,
  propertiesOf,
  propertyOf,
  quote,
  readArguments,
  type Signature,
  schemaOfSignal,
  validate,
  withRetry,
} from "@foldwork/events";
import type { Modules } from "./api.ts";
import type { CallTraits } from "./kernel/traits.ts";

/** A family of records, a projection or a job, or only its name. */
export type Named = string | { readonly name: string };

export const nameOf = (named: Named): string => (typeof named === "object" ? named?.name : named);

/** Where operations come from, and how one is called. */
export interface OperationSource<Op extends Signature & CallTraits = Signature & CallTraits> {
  /**
   * The operations of a module. For `records` and `projections`, `own` is the user's family or
   * projection.
   */
  operationsOf(module: string, own?: Named): Iterable<Op>;
  /** The names of the input's fields, or `undefined` if the input has several shapes. */
  fieldsOf(operation: Op): readonly string[] | undefined;
  call(operation: Op, input: unknown, options?: object): Promise<unknown>;
}

type Method = (...given: unknown[]) => Promise<unknown>;
type Methods = Record<string, Method>;

/**
 * Builds the methods of one module, typed as its documented interface `Api`. The `bound` arguments
 * are prepended to every call.
 */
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
      // A query that waits takes an abort signal, which is passed as an option, not as input.
      const { signal, ...rest } = propertiesOf(input);
      return source.call(operation, rest, { signal });
    };
  }
  return methods as Api;
}

/**
 * Builds the methods of every module in `Modules`. `extras` adds the methods that are not
 * operations. Modules are bound lazily, since each transaction and each scope has its own methods.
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
      return cached("jobs", acceptingDefinitions);
    },
    get limits() {
      return cached("limits");
    },
    get edges() {
      return cached("edges");
    },
    get attention() {
      // A view has no commands, so it gets no `act` handle.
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
      return cached("schedules", ({ preview, ...methods }) => ({
        ...targetingDefinitions(methods),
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
  // The cast is safe: api.check.ts checks each interface against its module's operations.
  return all as Omit<Modules, "events">;
}

/** Wraps the methods of `jobs` to accept a job's definition where the operation takes its name. */
function acceptingDefinitions({ enqueue, enqueueMany, signal, result, progress }: Methods): object {
  return {
    ...(progress && {
      async *follow(id: string, options: { after?: unknown } = {}) {
        for (let { after } = options; ; ) {
          const { reports, finished } = propertiesOf(await progress(id, { ...options, after }));
          for (const report of [reports].flat()) {
            after = propertyOf(report, "cursor");
            yield report;
          }
          if (finished) return;
        }
      },
    }),
    ...(signal && {
      async signal(...given: unknown[]) {
        const [job, id, name, payload = null, options] = given;
        if (!isJobType(job)) return signal(...given);
        const schema = schemaOfSignal(job, String(name));
        return andThen(schema && validate(schema, payload, `the signal ${quote(name)}`), () =>
          signal(id, name, payload, { ...propertiesOf(options), job: job.name }),
        );
      },
    }),
    ...(enqueue && enqueueMany && enqueueingDefinitions({ enqueue, enqueueMany })),
    ...(result && {
      result: async (job: Named, id: string, options?: object) =>
        propertyOf(await result(nameOf(job), id, options), "output"),
    }),
  };
}

/** Wraps the methods of `schedules` to accept a job's definition in a target, and to check its input. */
function targetingDefinitions({ create, upsert, update }: Methods): Methods {
  const targetOf = (fields: unknown): Record<string, unknown> =>
    propertiesOf(propertyOf(fields, "target"));
  const wrap =
    (method: Method, place: number): Method =>
    async (...given) => {
      const { job, ...target } = targetOf(given[place]);
      if (!isJobType(job) || "name" in target) return method(...given);
      const options = withRetry(
        job,
        target.options === undefined ? undefined : propertiesOf(target.options),
      );
      const named = {
        ...propertiesOf(given[place]),
        target: { ...target, name: kindOfJob(job), options },
      };
      return andThen(checkInput(job, target.input), () => method(...given.with(place, named)));
    };
  return create && upsert && update
    ? { create: wrap(create, 0), upsert: wrap(upsert, 0), update: wrap(update, 1) }
    : {};
}

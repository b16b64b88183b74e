// Turns operations into the methods that users call.

import { readArguments } from "@foldwork/events";
import { z } from "zod";
import type { Declaration, Operation } from "./operation.ts";

/** The one call behind every method. The options are the `CommandOptions`, which only a command takes. */
export type Call<Declared = Operation> = (
  operation: Declared,
  input: unknown,
  options?: object,
) => Promise<unknown>;

/**
 * `Api` is the documented interface, which a type test holds equal to the operations. Each method
 * gets the `bound` arguments before its own.
 */
export function methodsOf<Api, Declared extends Declaration = Operation>(
  operations: Readonly<Record<string, Declared>>,
  call: Call<Declared>,
  { only, bound = [] }: { only?: "query"; bound?: readonly unknown[] } = {},
): Api {
  const methods: Record<string, (...given: unknown[]) => Promise<unknown>> = {};
  for (const [method, operation] of Object.entries(operations)) {
    if (only && operation.kind !== only) continue;
    methods[method] = async (...given) => {
      const { input, options } = readArguments(operation, fieldsOf(operation), [
        ...bound,
        ...given,
      ]);
      return call(operation, input, options);
    };
  }
  return methods as Api;
}

function fieldsOf({ input }: Declaration): string[] | undefined {
  return input instanceof z.ZodObject ? Object.keys(input.shape) : undefined;
}

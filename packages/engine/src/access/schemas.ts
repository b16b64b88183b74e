// The JSON Schemas of what a door offers.

import type { Schema } from "@foldwork/events";
import type { Declaration } from "@foldwork/machines";
import { modules, projectionOperations, recordOperations } from "@foldwork/machines";
import { z } from "zod";
import type { Runtime } from "../runtime.ts";
import type { Exposed } from "./exposure.ts";
import { hostOperations } from "./operations.ts";

export interface OperationSchemas extends Pick<Declaration, "name" | "kind" | "right" | "summary"> {
  readonly input: object;
  readonly output: object;
}

export function schemasOf(
  { families, projections }: Runtime,
  exposed: Exposed = {},
): OperationSchemas[] {
  const operations: Declaration[] = [
    ...Object.values(modules),
    ...families.map(recordOperations),
    ...projections
      .filter(({ name }) => exposed.projections?.includes(name))
      .map(projectionOperations),
    hostOperations.filter(({ name }) => !name.startsWith("tokens.")),
  ].flatMap(Object.values);

  const builtIn = operations.map(({ name, kind, right, summary, input, output }) => {
    const fields = z.toJSONSchema(input, { io: "input" });
    // The server gives the owner, and no JSON is a function.
    if (kind === "command") delete fields.properties?.owner;
    delete fields.properties?.onProgress;
    fields.required &&= fields.required.filter((field) => fields.properties?.[field]);
    // A client must take the fields that a later release adds.
    const result = z.toJSONSchema(
      output.safeParse(undefined).success ? output.nullable() : output,
      {
        override: ({ jsonSchema }) => {
          if (jsonSchema.additionalProperties === false) delete jsonSchema.additionalProperties;
        },
      },
    );
    return { name, kind, right, summary, input: fields, output: result };
  });

  const own = (exposed.commands ?? []).map(({ name, right = "admin", input }) => ({
    name: `commands.${name}`,
    kind: "command" as const,
    right,
    summary: "A command of this application",
    input: jsonSchemaOf(input),
    output: {},
  }));
  return [...builtIn, ...own];
}

/** Any JSON, for a schema that cannot be written as JSON Schema. */
function jsonSchemaOf(schema: Schema): object {
  // Standard JSON Schema is an addition to Standard Schema, which only some libraries have.
  const standard: { version: 1; jsonSchema?: { input(options: { target: string }): object } } =
    schema["~standard"];
  try {
    return standard.jsonSchema?.input({ target: "draft-2020-12" }) ?? {};
  } catch {
    return {};
  }
}

// The JSON Schemas of the operations that callers from outside are offered.

import type { EventDefinition, Schema } from "@foldwork/events";
import type { Declaration } from "@foldwork/machines";
import { z } from "zod";
import type { Runtime } from "../runtime.ts";
import type { Exposed } from "./exposure.ts";
import { isExposed } from "./exposure.ts";
import { listOperations } from "./registry.ts";

export interface OperationSchemas
  extends Pick<Declaration, "name" | "kind" | "right" | "summary" | "waits"> {
  readonly input: object;
  readonly output: object;
}

export function schemasOf(
  { families, projections }: Runtime,
  exposed: Exposed = {},
): OperationSchemas[] {
  const operations = listOperations({
    families,
    projections: projections.filter(({ name }) => isExposed(exposed, name)),
  }).filter(({ localOnly }) => !localOnly);

  const builtIn = operations.map(({ name, kind, right, summary, waits, input, output }) => {
    const fields = z.toJSONSchema(input, { io: "input" });
    // The server fills in `owner`, and the callback `onProgress` cannot be sent as JSON.
    if (kind === "command") delete fields.properties?.owner;
    delete fields.properties?.onProgress;
    fields.required &&= fields.required.filter((field) => fields.properties?.[field]);
    // Leave the output schema open, since a client must accept the fields that a later release
    // adds.
    const result = z.toJSONSchema(
      output.safeParse(undefined).success ? output.nullable() : output,
      {
        override: ({ jsonSchema }) => {
          if (jsonSchema.additionalProperties === false) delete jsonSchema.additionalProperties;
        },
      },
    );
    return { name, kind, right, summary, waits, input: fields, output: result };
  });

  const own = (exposed.commands ?? []).map(({ name, right = "admin", input }) => ({
    name: `commands.${name}`,
    kind: "command" as const,
    right,
    summary: "A command of this application",
    input: jsonSchemaOf(input),
    output: {},
  }));
  return [...builtIn, ...own, ...(exposed.events?.length ? [appendSchemas(exposed.events)] : [])];
}

function appendSchemas(events: readonly EventDefinition[]): OperationSchemas {
  const integer = { type: "integer" };
  const anyOf = events.map(({ type, version, schema }) => ({
    type: "object",
    required: ["type", "data"],
    properties: {
      type: { const: type },
      version: { const: version },
      data: withoutReferences(jsonSchemaOf(schema)),
    },
  }));
  return {
    name: "append",
    kind: "command",
    right: "work",
    summary: "Append events of this application",
    input: {
      type: "object",
      required: ["events"],
      properties: { events: { type: "array", items: { anyOf } }, expectedSeq: integer },
    },
    output: { type: "object", required: ["seq"], properties: { seq: integer } },
  };
}

/** A reference is relative to its schema's root, so a schema that has one cannot be nested. Any JSON fits the result. */
function withoutReferences(schema: object): object {
  return JSON.stringify(schema).includes('"$ref":"#') ? {} : schema;
}

/**
 * Converts a user's schema to JSON Schema. If that is not possible, returns a schema that accepts
 * any JSON.
 */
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

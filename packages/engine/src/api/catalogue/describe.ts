// Describes each operation as plain data, from its JSON Schemas. The build runs this, and writes
// the result to data.js.

import type { Json } from "@foldwork/events";
import { z } from "zod";
import { allOperations } from "../../access/registry.ts";
import type { FieldDescription, Form, OperationDescription } from "./description.ts";

type JsonSchema = z.core.JSONSchema.JSONSchema;

export function describeOperations(): OperationDescription[] {
  return allOperations().map((operation) => {
    const { name, kind, right, summary, args = [], cli, route, hasInputArgument } = operation;
    const { claims, waits, repeatable, creatorMay, removesEdge, input, output } = operation;
    const onLog = kind === "query" ? !("onEngine" in operation) : !("outsideLog" in operation);
    const fields = fieldsOf(z.toJSONSchema(input, { io: "input" }));
    return {
      name,
      kind,
      right,
      summary,
      args,
      cli,
      route,
      hasInputArgument,
      claims,
      waits,
      repeatable,
      creatorMay,
      removesEdge,
      fields,
      onLog,
      gives: resultOf(output),
    };
  });
}

/**
 * Narrows a nested schema to an object. JSON Schema also allows a boolean or a list there, but no
 * operation uses either.
 */
function schemaIn(place: JsonSchema["items"]): JsonSchema {
  return typeof place === "object" && !Array.isArray(place) ? place : {};
}

function resultOf(output: z.ZodType): OperationDescription["gives"] {
  const schema = z.toJSONSchema(output);
  const optional = output.safeParse(undefined).success;
  if (schema.title === "Page")
    return { title: schemaIn(schemaIn(schema.properties?.rows).items).title, as: "page", optional };
  if (schema.type === "array") return { title: schemaIn(schema.items).title, as: "list", optional };
  return { title: schema.title, as: "one", optional };
}

/**
 * Describes the fields of an object, or of every object in a union. Callback fields are skipped,
 * since they cannot be written as text.
 */
function fieldsOf(schema: JsonSchema): FieldDescription[] {
  const variants = variantsOf(schema);
  const names = new Set(variants.flatMap(({ properties = {} }) => Object.keys(properties)));
  return [...names].flatMap((name) => {
    const shapes = variants.flatMap(({ properties }): JsonSchema[] =>
      properties?.[name] ? [schemaIn(properties[name])] : [],
    );
    const required = variants.every((variant) => variant.required?.includes(name));
    return shapes[0]?.not ? [] : [describeField(name, shapes, required)];
  });
}

function describeField(
  name: string,
  shapes: readonly JsonSchema[],
  required: boolean,
): FieldDescription {
  const variants = shapes.flatMap(variantsOf);
  const [only, other] = variants;
  const { description = only?.description, default: usual } = shapes[0] ?? {};
  const elements = only?.type === "array" && !other ? variantsOf(schemaIn(only.items)) : undefined;
  const many = elements?.every(({ type }) => type === "string") ?? false;
  const values = many && elements ? elements : variants;
  const choices = values.flatMap((one) => one.enum ?? one.const ?? []).map(String);
  const form = formOf(name, values);
  return {
    name,
    description,
    form,
    choices: form === "choice" ? choices : undefined,
    many,
    required,
    default: usual as Json | undefined,
    parts: only?.properties && !other ? fieldsOf(only) : undefined,
  };
}

function formOf(name: string, values: readonly JsonSchema[]): Form {
  const some = (type: string): boolean => values.some((value) => value.type === type);
  if (values.every((value) => value.enum ?? value.const)) return "choice";
  if (values.every(({ format }) => format === "date-time")) return "time";
  if (some("string"))
    return some("integer") ? "textOrWhole" : some("array") ? "textOrList" : "text";
  if (some("integer"))
    return name.endsWith("Ms") || values[0]?.unit === "ms" ? "duration" : "whole";
  return some("boolean") ? "switch" : "json";
}

/** Returns the members of a union, except `null`. */
function variantsOf(schema: JsonSchema): JsonSchema[] {
  const members = schema.anyOf ?? schema.oneOf;
  if (members) return members.flatMap(variantsOf);
  const types = [schema.type].flat().filter((type) => type !== "null");
  return types.map((type) => ({ ...schema, type }));
}

// Checks stored data against an event's schema. The log holds a schema's output, which need not be a
// valid input, and a schema's own code may read the clock or call out. So the check uses the JSON
// Schema of the output, and runs none of that code. It covers what a reducer's types rely on: fields,
// types, choices and bounds.
import type { StandardJSONSchemaV1 } from "@standard-schema/spec";
import { z } from "zod";
import { hasProperty } from "./arguments.ts";
import { quote } from "./errors.ts";
import { formatPath, isJsonObject, type Json, sameJson } from "./json.ts";
import type { Schema } from "./validate.ts";

type Shape = z.core.JSONSchema.JSONSchema;
type Path = readonly (string | number)[];

/** Where stored data does not fit its schema, and how. It quotes none of the data. */
export interface Misfit {
  readonly field: string;
  readonly problem: string;
}

const shapes = new WeakMap<Schema, Shape>();

/** Returns the first place where `data` could not be an output of `schema`, if there is one. */
export function misfitOf(schema: Schema, data: Json): Misfit | undefined {
  const root = shapes.get(schema) ?? outputShapeOf(schema);
  shapes.set(schema, root);
  const found = check({ root, hasBounds: true }, root, data);
  return found && { field: formatPath(found.path) || "its data", problem: found.problem };
}

const bounds = {
  minimum: ["must be at least", (size, bound) => size >= bound],
  maximum: ["must be at most", (size, bound) => size <= bound],
  exclusiveMinimum: ["must be above", (size, bound) => size > bound],
  exclusiveMaximum: ["must be below", (size, bound) => size < bound],
  minLength: ["must have a length of at least", (size, bound) => size >= bound],
  maxLength: ["must have a length of at most", (size, bound) => size <= bound],
  minItems: ["must have a length of at least", (size, bound) => size >= bound],
  maxItems: ["must have a length of at most", (size, bound) => size <= bound],
} satisfies Record<string, [string, (size: number, bound: number) => boolean]>;

const boundList = Object.entries(bounds);

const zodOptions = {
  unrepresentable: "any",
  // A value that is changed after its checks, as by `trim`, may no longer pass them.
  override({ zodSchema, jsonSchema }) {
    if (zodSchema._zod.def.checks?.some(({ _zod }) => _zod.def.check === "overwrite"))
      for (const name of Object.keys(bounds)) delete jsonSchema[name];
  },
} satisfies Parameters<typeof z.toJSONSchema>[1];

/** A schema that cannot describe its output gets the shape that everything fits. */
function outputShapeOf(schema: Schema): Shape {
  try {
    if (hasProperty(schema, "_zod"))
      return z.toJSONSchema(schema as z.ZodType, { io: "output", ...zodOptions });
    const { jsonSchema } = schema["~standard"] as Partial<StandardJSONSchemaV1.Props>;
    return jsonSchema?.output({ target: "draft-2020-12" }) ?? {};
  } catch {
    return {};
  }
}

interface Context {
  readonly root: Shape;
  /** False under a default, which a schema does not check. */
  readonly hasBounds: boolean;
}

interface Found {
  readonly path: Path;
  readonly problem: string;
}

function check(outer: Context, shape: Shape | boolean, value: Json | undefined): Found | undefined {
  if (typeof shape === "boolean") return undefined;
  const context = shape.default === undefined ? outer : { root: outer.root, hasBounds: false };
  const problem = ownProblem(shape, value, context.hasBounds);
  if (problem) return { path: [], problem };
  const { $ref, allOf = [], anyOf = shape.oneOf } = shape;
  for (const part of $ref ? [...allOf, referredTo(context.root, $ref)] : allOf) {
    const found = check(context, part, value);
    if (found) return found;
  }
  const misses = anyOf?.map((choice) => check(context, choice, value));
  if (misses?.every((miss) => miss !== undefined)) return closest(misses);
  if (Array.isArray(value)) {
    const { prefixItems, items = true } = shape;
    for (const [at, one] of (value as readonly Json[]).entries()) {
      const found = check(context, prefixItems?.[at] ?? (Array.isArray(items) || items), one);
      if (found) return { ...found, path: [at, ...found.path] };
    }
  } else if (isJsonObject(value)) {
    const { properties = {}, required = [], additionalProperties = true } = shape;
    // A field that the schema no longer has harms no reader.
    for (const name of [
      ...required.filter((one) => !Object.hasOwn(value, one)),
      ...Object.keys(value),
    ]) {
      const own = Object.hasOwn(properties, name) ? properties[name] : additionalProperties;
      const found = check(
        context,
        own ?? true,
        Object.hasOwn(value, name) ? value[name] : undefined,
      );
      if (found) return { ...found, path: [name, ...found.path] };
    }
  }
  return undefined;
}

function ownProblem(shape: Shape, value: Json | undefined, hasBounds: boolean): string | undefined {
  const choices = shape.const === undefined ? shape.enum : [shape.const];
  if (value === undefined) return (shape.type ?? choices) ? "is missing" : undefined;
  const types = typeof shape.type === "string" ? [shape.type] : shape.type;
  if (types && !types.some((type) => hasType(value, type)))
    return `must be of type ${types.join(" or ")}`;
  if (choices && !choices.some((choice) => sameJson(choice, value)))
    return `must be one of ${quote(choices)}`;
  const size = typeof value === "string" || Array.isArray(value) ? value.length : value;
  if (!hasBounds || typeof size !== "number") return undefined;
  for (const [name, [rule, holds]] of boundList) {
    const bound = shape[name];
    if (typeof bound !== "number" || holds(size, bound)) continue;
    // Some libraries count a string's code points.
    if (typeof value !== "string" || !holds([...value].length, bound)) return `${rule} ${bound}`;
  }
  return undefined;
}

function hasType(value: Json, type: string): boolean {
  if (type === "integer") return Number.isInteger(value);
  return type === (value === null ? "null" : Array.isArray(value) ? "array" : typeof value);
}

function referredTo(root: Shape, ref: string): Shape {
  return ref === "#" ? root : (root.$defs?.[ref.replace("#/$defs/", "")] ?? {});
}

/** Of the misses of a union's choices, the one of the choice that the data most likely meant. */
function closest(misses: readonly Found[]): Found | undefined {
  const score = ({ path, problem }: Found): number =>
    problem.startsWith("must be one of") ? 0 : path.length;
  return misses.toSorted((a, b) => score(b) - score(a))[0];
}

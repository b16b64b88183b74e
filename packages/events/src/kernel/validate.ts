import type { StandardSchemaV1 } from "@standard-schema/spec";
import { FoldworkError, shorten } from "./errors.ts";
import { formatPath } from "./json.ts";

/** Any Standard Schema: zod, Valibot, ArkType and others. */
export type Schema<Input = unknown, Output = Input> = StandardSchemaV1<Input, Output>;

export type Awaitable<T> = T | Promise<T>;

/**
 * Like `Promise.then`, but synchronous if `value` is not a promise, so that calls keep the order in
 * which they were made.
 */
export function andThen<T, U>(value: Awaitable<T>, next: (value: T) => Awaitable<U>): Awaitable<U> {
  return value instanceof Promise ? value.then(next) : next(value);
}

export function validate<Output>(
  schema: Schema<unknown, Output>,
  value: unknown,
  what: string,
): Awaitable<Output> {
  return andThen(schema["~standard"].validate(value), (result) => unwrap(result, what));
}

/** Validates synchronously. Throws if the schema is asynchronous. */
export function validateNow<Output>(
  schema: Schema<unknown, Output>,
  value: unknown,
  what: string,
): Output {
  const result = schema["~standard"].validate(value);
  if (!(result instanceof Promise)) return unwrap(result, what);
  result.catch(() => {});
  throw new FoldworkError("invalid_input", `the schema for ${what} must not be asynchronous`);
}

export function checkSchema(schema: Schema, what: string): void {
  if (typeof schema?.["~standard"]?.validate === "function") return;
  throw new FoldworkError(
    "invalid_input",
    `${what} must be a Standard Schema, such as a zod schema`,
  );
}

/** The `params` of a schema issue that should throw `limit_exceeded`, not `invalid_input`. */
export const overLimit = { limit: true } as const;

function unwrap<Output>(result: StandardSchemaV1.Result<Output>, what: string): Output {
  if (!result.issues) return result.value;
  const shown = result.issues.slice(0, 5);
  const issues = shown.map((issue) => ({
    path: (issue.path ?? []).map((step) => (typeof step === "object" ? step.key : step)),
    // A message can be long, because it may quote the input, such as an unknown key.
    message: shorten(issue.message, 300),
  }));
  const causes = issues.map(({ path, message }) =>
    path.length > 0 ? `${formatPath(path)}: ${message}` : message,
  );
  const limited = shown.some((issue) => "params" in issue && issue.params === overLimit);
  throw new FoldworkError(
    limited ? "limit_exceeded" : "invalid_input",
    `${what}: ${causes.join("; ")}`,
    { issues },
  );
}

export function requireFunction(value: unknown, what: string): void {
  if (typeof value !== "function")
    throw new FoldworkError("invalid_input", `${what} takes a function`);
}

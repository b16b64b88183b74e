// Checks that each documented interface matches its module's operations: the same methods, with the
// same fields and results. Only `tsc` reads this file. An error here names a method that differs.

import type { Modules } from "./api.ts";
import type { modules } from "./catalogue.ts";
import type { CommandOptions } from "./kernel/command-context.ts";
import type { Declaration } from "./kernel/operation.ts";
import type { BindingHandle } from "./modules/attention/act.ts";
import type { NamedJobs } from "./modules/jobs/api.ts";

type Same<A, B> = [A, B] extends [B, A] ? true : false;

/** The fields of a method's object arguments, except the options that every command takes. */
type Fields<Argument> = Argument extends string | number | readonly unknown[] | Date | undefined
  ? never
  : Exclude<keyof Argument, keyof CommandOptions>;

/**
 * Whether a method and its operation take the same fields. A loose input accepts any field, so it
 * always passes.
 */
type SameFields<Given, Input, Arg> = string extends keyof Input
  ? true
  : Same<Fields<Given>, Exclude<Fields<Input>, Arg>>;

/**
 * The arguments that are themselves objects. A method with such an argument is compared only by its
 * result.
 */
type WholeArgument = "evidence" | "input" | "observation" | "payload" | "receipt";

type Fits<Method, Operation> = [Method, Operation] extends [
  (...given: infer Given) => Promise<infer Result>,
  Declaration<infer Input, infer Output, infer Arg>,
]
  ?
      | Same<Result, Output>
      | ([Arg & WholeArgument] extends [never] ? SameFields<Given[number], Input, Arg> : true)
  : false;

type Differing<Api, Operations> = {
  [Name in keyof Api | keyof Operations]: Name extends keyof Api & keyof Operations
    ? false extends Fits<Api[Name], Operations[Name]>
      ? Name
      : never
    : Name;
}[keyof Api | keyof Operations];

type Catalogue = typeof modules;
type In<Name extends keyof Modules & keyof Catalogue> = Differing<Modules[Name], Catalogue[Name]>;
type None<Names extends never> = Names;

export type Checked = [
  None<In<"items">>,
  None<Differing<NamedJobs, Catalogue["jobs"]>>,
  None<In<"limits">>,
  None<In<"edges">>,
  // `act` returns a handle, whose methods the next line checks.
  None<Exclude<In<"attention">, "act">>,
  None<Differing<BindingHandle, Catalogue["attention.act"]>>,
  None<In<"mailboxes">>,
  None<In<"outbox">>,
  // `preview` takes an id or a trigger as its first argument, so it is bound by hand in bind.ts.
  None<Exclude<In<"schedules">, "preview">>,
  None<In<"runs">>,
];

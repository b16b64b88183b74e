// Holds each documented interface equal to its module's operations: the same methods, with the
// same fields and results. Only `tsc` reads this file. An error here names a method that differs.

import type { Modules } from "./api.ts";
import type { modules } from "./catalogue.ts";
import type { CommandOptions } from "./kernel/command-context.ts";
import type { Declaration } from "./kernel/operation.ts";
import type { BindingHandle } from "./modules/attention/act.ts";
import type { NamedJobs } from "./modules/jobs/api.ts";

type Same<A, B> = [A, B] extends [B, A] ? true : false;

/** The fields of the objects among these arguments, but for those that every command takes. */
type Fields<Argument> = Argument extends string | number | readonly unknown[] | Date | undefined
  ? never
  : Exclude<keyof Argument, keyof CommandOptions>;

/** A loose input takes any field, so only its result can be compared. */
type SameFields<Given, Input, Arg> = string extends keyof Input
  ? true
  : Same<Fields<Given>, Exclude<Fields<Input>, Arg>>;

/** Arguments that are objects themselves. A method with one is compared by its result alone. */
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
  // `act` gives a handle, whose methods are the next line's.
  None<Exclude<In<"attention">, "act">>,
  None<Differing<BindingHandle, Catalogue["attention.act"]>>,
  None<In<"mailboxes">>,
  None<In<"outbox">>,
  // `preview` takes an id or a trigger in one place, so api.ts has it by hand.
  None<Exclude<In<"schedules">, "preview">>,
  None<In<"runs">>,
];

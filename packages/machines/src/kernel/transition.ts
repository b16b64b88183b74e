// Most commands apply one rule to one row: load the row, decide, emit, and return the updated row.

import type { Awaitable } from "@foldwork/events";
import type { RowName } from "@foldwork/projections";
import type { z } from "zod";
import type { CommandContext, Decision } from "./command-context.ts";
import { type CommandOperation, type OperationRight, operation } from "./operation.ts";
import type { Traits } from "./traits.ts";

/** How a module's commands address, load and change one kind of row. */
export interface Subject<Row, Address, Arg extends string> {
  readonly module: string;
  /** The `subject` trait of every command on this kind of row. */
  readonly subject?: Traits["subject"];
  /** The field of the address that is the method's first argument. */
  readonly key: Arg;
  readonly address: z.ZodObject & z.ZodType<Address>;
  readonly output: z.ZodType<Row>;
  reads(address: NoInfer<Address>): readonly RowName[];
  load(ctx: CommandContext, address: Address): Promise<Row>;
  /** Emits the decision and any follow-up events, and returns the updated row. */
  change(ctx: CommandContext, row: Row, decision: Decision): Promise<Row>;
}

/**
 * Declares a command on one row. `fields` are the command's input, apart from the row's address.
 */
export type Transition<Row, Address, Arg extends string> = <Fields extends z.ZodRawShape>(
  method: string,
  right: OperationRight,
  summary: string,
  fields: Fields,
  rule: (
    row: Row,
    input: Address & Input<Fields>,
    now: string,
    ctx: CommandContext,
  ) => Awaitable<Decision>,
  more?: Traits & Pick<CommandOperation, "cli" | "ifMayNotClose">,
) => CommandOperation<Address & Input<Fields>, Row, Arg>;

type Input<Fields extends z.ZodRawShape> = keyof Fields extends never
  ? object
  : z.output<z.ZodObject<Fields, z.core.$strip>>;

export function transitionsOn<Row, Address, Arg extends string>(
  subject: Subject<Row, Address, Arg>,
): Transition<Row, Address, Arg> {
  return (method, right, summary, fields, rule, more) =>
    operation({
      name: `${subject.module}.${method}`,
      kind: "command",
      right,
      summary,
      args: [subject.key],
      input: subject.address.extend(fields) as z.ZodType<Parameters<typeof rule>[1]>,
      output: subject.output,
      subject: subject.subject,
      ...more,
      reads: subject.reads,
      async run(ctx, input) {
        const row = await subject.load(ctx, input);
        return subject.change(ctx, row, await rule(row, input, ctx.now, ctx));
      },
    });
}

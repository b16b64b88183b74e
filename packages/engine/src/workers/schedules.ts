// What a worker does with an occurrence: probe, record the dispatch, and call the handler.
import { type Awaitable, field, validateNow } from "@foldwork/events";
import { type ClaimedOccurrence, occurrenceCommands, type TargetState } from "@foldwork/machines";
import { z } from "zod";
import type { Assignment } from "./assignment.ts";
import type { Handler, HandlerContext } from "./worker.ts";

/** The second argument of a schedule's handler. */
export interface ScheduleContext extends HandlerContext {
  /** Hands the work to something that will call `schedules.complete` or `fail` within `leaseMs`. */
  accept(options: { readonly leaseMs: number }): Promise<void>;
}

type Run = Handler<ClaimedOccurrence, ScheduleContext>;
type Probe = (occurrence: ClaimedOccurrence) => Awaitable<TargetState>;

/** A handler, optionally with a probe that first checks whether the target can take the work. */
export type ScheduleHandler = Run | { readonly run: Run; readonly probe?: Probe };

/** One handler for every occurrence, or a handler for each name. */
export type ScheduleHandlers = Run | Readonly<Record<string, ScheduleHandler>>;

const handler = z.preprocess(
  (given) => (typeof given === "function" ? { run: given } : given),
  z.strictObject({ run: field.callback<Run>(), probe: field.callback<Probe>().optional() }),
);

export function occurrenceHandler(handlers: ScheduleHandlers): {
  names: string[] | undefined;
  fire(assignment: Assignment<ClaimedOccurrence>): Promise<void>;
} {
  if (typeof handlers === "function") {
    return { names: undefined, fire: (assignment) => fire(assignment, { run: handlers }) };
  }
  const named = validateNow(z.record(field.id, handler), handlers, "the handlers");
  return {
    names: Object.keys(named),
    fire: (assignment) =>
      fire(assignment, validateNow(handler, named[assignment.work.handler], "the handler")),
  };
}

async function fire(
  assignment: Assignment<ClaimedOccurrence>,
  { run, probe }: z.output<typeof handler>,
): Promise<void> {
  const { accept, dispatch } = occurrenceCommands;
  const held = { key: assignment.work.key, token: assignment.work.lease.token };
  const target = probe && (await assignment.call(() => probe(assignment.work), {}));
  const input = validateNow(dispatch.input, { ...held, target }, "probe");
  const occurrence = await assignment.finish(
    (ctx) => dispatch.run(ctx, input),
    ({ lease }) => lease === null,
  );
  if (!occurrence?.lease) return;
  const work = Object.freeze({ ...assignment.work, ...occurrence, lease: occurrence.lease });
  await assignment.call<Pick<ScheduleContext, "accept">>((context) => run(work, context), {
    async accept(options) {
      const valid = validateNow(accept.input, { ...options, ...held }, "accept");
      await assignment.write(
        (ctx) => accept.run(ctx, valid),
        () => true,
      );
    },
  });
}

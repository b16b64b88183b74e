// Starts the child of a `call` or `item` step. A step that runs again reuses its earlier child, as
// does a step that names the id of a child that it created earlier.

import type { Json } from "@foldwork/events";
import { canonicalJson, EdgeLinked, FoldworkError, quote, sameJson } from "@foldwork/events";
import type { Item, JobStep } from "@foldwork/projections";
import { digest, isEnding, isLive, items } from "@foldwork/projections";
import type { CommandContext } from "../../kernel/command-context.ts";
import { DependencyPropagator } from "../edges/propagator.ts";
import { ItemChanges, loadItem } from "../items/change.ts";
import { addItem } from "../items/commands.ts";
import type { ValidItem } from "../items/inputs.ts";
import { runAgain, undoChildren } from "../items/rerun.ts";
import * as rules from "../items/rules.ts";
import { cancelChildren, outcomeOf } from "../items/workflows.ts";
import { dropSteps, loadStep, type StepRecord, stepsSince } from "../steps/journal.ts";
import { asItem, replaceItem } from "./commands.ts";
import type { ValidJob } from "./inputs.ts";

/** The child of a step, with its input already validated. */
export type Child =
  { readonly job: string; readonly fields: ValidJob } | { readonly item: ValidItem };

type Reuse = NonNullable<JobStep["reuse"]>;

/** Creates or reuses a step's child, and returns the fields to store in the step's record. */
export async function beginChild(
  ctx: CommandContext,
  job: Item,
  step: string,
  child: Child,
): Promise<Partial<StepRecord>> {
  const caller = { id: job.id, step };
  const own = "job" in child ? asItem(child.job, child.fields) : child.item;
  const fresh = { group: job.group, priority: job.priority, ...own, caller };
  if ([...(fresh.parent ?? []), ...(fresh.blockedBy ?? [])].includes(job.id)) {
    throw new FoldworkError(
      "invalid_input",
      `step ${quote(step)}: its job cannot be its child's parent or blocker, since the step itself waits for the child`,
    );
  }
  const known = await loadStep(ctx.rows, job.id, step);
  const id = known?.child ?? fresh.id;
  const earlier = id === undefined ? undefined : await ctx.rows.get(items, id);
  const propagator = new DependencyPropagator(ctx);
  const inputDigest = "job" in child ? digestOf(fresh.input) : undefined;
  if (earlier && sameJson(earlier.caller ?? null, caller) && earlier.job === fresh.job) {
    const reuse = known?.reuse ?? (job.journal?.round ? "new" : "resume");
    const record = await reuseChild(
      ctx,
      propagator,
      { job, fresh, reuse, given: known?.inputDigest },
      earlier,
    );
    await propagator.finish();
    return {
      ...record,
      child: earlier.id,
      inputDigest: record.reuse ? known?.inputDigest : inputDigest,
    };
  }
  const childId = await addItem(ctx, propagator, fresh);
  await propagator.finish();
  // A `parent` edge would block the job until the child finished, so this edge is only
  // informational.
  await ctx.emit([EdgeLinked.of({ kind: "derived_from", from: childId, to: job.id })]);
  return { child: childId, inputDigest };
}

const digestOf = (input: Json | undefined): string => digest([canonicalJson({ input })]);

interface ChildCall {
  readonly job: Item;
  readonly fresh: ValidItem;
  readonly reuse: Reuse;
  /** The digest of the input that the step last passed to its child, if one was recorded. */
  readonly given: string | undefined;
}

/**
 * Reuses a step's earlier child: keeps waiting for it, takes its result, or runs it again. If the
 * child must first finish its undos, returns `reuse` for the step to try again later.
 */
async function reuseChild(
  ctx: CommandContext,
  propagator: DependencyPropagator,
  call: ChildCall,
  earlier: Item,
): Promise<Partial<StepRecord>> {
  const { id } = earlier;
  const { job, fresh, given = earlier.journal?.round ? undefined : digestOf(earlier.input) } = call;
  const isSame = given === undefined || given === digestOf(fresh.input);
  const reuse = call.reuse === "resume" && !isSame ? "restart" : call.reuse;
  // A child that has continued as new has a later round's journal, which is useless for a different
  // input.
  const startsOver = reuse === "new" || (!isSame && given !== digestOf(earlier.input));
  const { make } = new ItemChanges(ctx, propagator);
  if (reuse === "restart") await undoChildren(ctx, job, [{ child: id }], make);
  if (reuse === "new") await cancelChildren(ctx, job, [{ child: id }], make);
  const child = await loadItem(ctx.rows, { id });
  // A child that is still ending needs its old input for its undos, so it cannot be reused yet.
  if (isEnding(child)) return { reuse };
  if (isLive(child)) return {};
  if (reuse === "resume" && child.status === "completed") return outcomeOf(child);

  if (startsOver && child.journal) await dropSteps(ctx, id, await stepsSince(ctx.rows, id), true);
  const rerun = reuse === "restart" ? { from: 0 } : {};
  await make(child, await runAgain(ctx, child, rules.reopen(child), rerun, make));
  const input = isSame && !startsOver ? child.input : fresh.input;
  if (reuse !== "resume" || child.job === undefined)
    await replaceItem(ctx, propagator, await loadItem(ctx.rows, { id }), { ...fresh, input });
  return {};
}

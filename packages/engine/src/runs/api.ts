// The run methods that exist only on an engine, because they outlive a transaction.

import {
  field,
  RunClosed,
  RunPaused,
  RunRepaired,
  RunRepairRequired,
  throwIfAborted,
  validateNow,
} from "@foldwork/events";
import { found, pageInput, type Runs, type TokenOptions, takePage } from "@foldwork/machines";
import { type Run, runs } from "@foldwork/projections";
import { z } from "zod";
import { Waiters } from "../feeds/waiters.ts";
import { admit } from "../runtime.ts";
import { internalWork } from "../write/built-in-work.ts";
import type { Host } from "../write/host.ts";
import { engineTarget } from "../write/invoke.ts";
import {
  AttemptDriver,
  checkExecutor,
  type Executor,
  isLeaseLost,
  type Outcome,
  type RunAccess,
} from "./executor.ts";

/** The result of reconciling one page of attempts. */
export interface Reconciled {
  /** Dispatch ids, grouped by their attempt's new status, or under `unchanged` or `discarded`. */
  readonly outcomes: Partial<Record<Outcome, readonly string[]>>;
  /** The errors that the executor threw. These attempts are checked again on a later page. */
  readonly errors: readonly { readonly dispatchId: string; readonly error: unknown }[];
}

/** Runs on an engine, with the methods to wait for a run or to coordinate one without a worker. */
export interface EngineRuns extends Runs {
  /** Resolves when the run is no longer `running`: it has closed, is paused or needs repair. */
  settled(id: string, options?: { readonly signal?: AbortSignal }): Promise<Run>;
  /**
   * Asks the executor about the next page of attempts. Do not call this while one of your
   * dispatches is still waiting for its receipt.
   */
  reconcile(
    id: string,
    executor: Executor,
    options: TokenOptions & { readonly limit?: number },
  ): Promise<Reconciled>;
}

/** Every event after which a run may no longer be `running`. */
const haltEvents = [RunClosed, RunPaused, RunRepairRequired, RunRepaired];
const fence = z.strictObject({ id: field.id, signal: field.signal.optional() });

/** Builds the methods of `EngineRuns` that are not operations in the catalogue. */
export function runExtras(host: Host): Pick<EngineRuns, "settled" | "reconcile"> {
  const { runtime, access } = host;
  const { query, submit } = engineTarget(host);
  const name = "runs.reconcile";
  return {
    async settled(id, options) {
      const { signal } = validateNow(fence, { ...options, id }, "runs.settled");
      throwIfAborted(signal);
      admit(runtime);
      const read = async (): Promise<Run | undefined> => {
        const run = await query((rows) => rows.get(runs, id), [[runs, id]]);
        return found(run, "run", id).status === "running" ? undefined : run;
      };
      return Waiters.on(runtime, haltEvents).wait(access.scope, `run/${id}`, read, { signal });
    },
    async reconcile(id, executor, options) {
      checkExecutor(executor);
      const input = validateNow(pageInput, { ...options, id }, name);
      const write: RunAccess["write"] = (command) =>
        submit(() => internalWork(name, access, command));
      return reconcilePage(
        { token: input.token, outages: runtime.outages, query, write },
        executor,
        input,
      );
    },
  };
}

async function reconcilePage(
  runAccess: Omit<RunAccess, "report">,
  executor: Executor,
  input: { id: string; token: number; limit: number },
): Promise<Reconciled> {
  const page = await runAccess.write((ctx) => takePage(ctx, input));
  const outcomes: Partial<Record<Outcome, string[]>> = {};
  const errors: { dispatchId: string; error: unknown }[] = [];
  const following = page.attempts.map(async ({ dispatchId }) => {
    const report = (error: unknown): void => void errors.push({ dispatchId, error });
    const driver = new AttemptDriver(executor, { ...runAccess, report }, page.graphRevision);
    return { dispatchId, outcome: await driver.follow(dispatchId).catch(report) };
  });
  for (const { dispatchId, outcome } of await Promise.all(following)) {
    if (outcome) outcomes[outcome] = [...(outcomes[outcome] ?? []), dispatchId];
  }
  const lost = errors.find(({ error }) => isLeaseLost(error));
  if (lost) throw lost.error;
  return { outcomes, errors };
}

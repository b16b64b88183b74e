// `foldwork work`: a worker whose handler is a program.

import { once, setMaxListeners } from "node:events";
import type { Item, ItemStatus } from "@foldwork/engine";
import { type ClaimedItem, FinalError, FoldworkError, type Json } from "@foldwork/engine";
import { untilIdle as workerIdle } from "@foldwork/engine/catalogue";
import { driveSchedules } from "../driver.ts";
import { interruption } from "../interruption.ts";
import { warn } from "../output.ts";
import type { Session } from "../session.ts";
import { messageOf } from "../text.ts";
import { tieProgramsToProcess } from "./process-tree.ts";
import { maxOutputBytes, type ProgramExit, resultOf, runProgram, SpawnError } from "./program.ts";

export interface WorkFlags {
  readonly owner: string;
  readonly label?: string[];
  readonly under?: string;
  readonly skill?: string[];
  readonly fair?: boolean;
  readonly allNamespaces?: boolean;
  readonly allRealms?: boolean;
  readonly concurrency: number;
  readonly lease?: number;
  readonly timeout?: number;
  readonly grace?: number;
  readonly untilIdle?: boolean;
}

const defaultGraceMs = 5000;
const maxTimerMs = 2 ** 31 - 1;

const endings: Partial<Record<ItemStatus, string>> = {
  completed: "is done",
  in_review: "is in review",
  open: "has a blocker or a live child, and runs again after those. Its output is kept as evidence",
};

const aborted = async (signal: AbortSignal): Promise<unknown> =>
  signal.aborted || once(signal, "abort");

/**
 * Runs `foldwork work`. The grace period and the timeout are enforced here and not by the worker,
 * so that a program has exited before its lease ends.
 */
export async function work(
  { backend, out }: Session,
  words: readonly string[],
  flags: WorkFlags,
): Promise<void> {
  const {
    label: labels,
    skill: skills,
    lease: leaseMs,
    timeout,
    grace,
    untilIdle,
    ...rest
  } = flags;
  if (timeout === 0 || Math.max(timeout ?? 0, grace ?? 0) > maxTimerMs)
    throw new FoldworkError(
      "invalid_input",
      "--timeout must be above 0, and it and --grace at most 24 days",
    );
  const options = { ...rest, labels, skills, leaseMs };
  const engine = "local" in backend ? backend.local : backend.remote;
  const programs = new Set<Promise<unknown>>();
  const [broken, halted] = [new AbortController(), new AbortController()];
  setMaxListeners(0, halted.signal);
  const reported = new WeakSet<Error>();
  /** The outputs that are being written to the store, by item id. */
  const unstored = new Map<string, string>();
  const interrupted = interruption(() => {
    if (!halted.signal.aborted) return halted.abort();
    for (const [id, text] of unstored) warn(`the output of ${id} could not be stored: ${text}`);
    process.exit(1);
  });
  tieProgramsToProcess();

  /**
   * Runs the program for an item. Returns true if the item was settled, or false if the program was
   * stopped and the worker should release the item.
   */
  async function perform(
    item: ClaimedItem,
    signal: AbortSignal,
    finish: (output?: Json) => Promise<Item>,
  ): Promise<boolean> {
    const { id } = item;
    const { items } = engine.scope({ realm: item.realm, namespace: item.namespace });
    const isAgain = item.attempts > 0 || item.rejection !== null;
    const setbacks = isAgain ? (await items.context(id)).setbacks : undefined;
    const input = { item, inputs: await items.inputs(id), setbacks };
    const late = timeout === undefined ? [] : [AbortSignal.timeout(timeout)];
    const ending = await runProgram(
      words,
      input,
      AbortSignal.any([signal, halted.signal, ...late]),
    );
    const keep = async ({ text }: ProgramExit): Promise<void> => {
      if (!text?.trim()) return;
      const note = { kind: "output", author: item.lease.owner, text };
      await items.addEvidence(id, note).catch((error: unknown) => {
        warn(`the output of ${id} could not be stored (${messageOf(error)}): ${text}`);
      });
    };
    if (ending.wasStopped) {
      if (ending.failure === undefined) await keep(ending);
      if (late[0]?.aborted) throw new Error(`the program timed out after ${timeout} ms`);
      warn(`${id} was stopped${signal.aborted ? `: ${messageOf(signal.reason)}` : ""}`);
      return false;
    }
    if (ending.failure !== undefined) throw new Error(ending.failure);
    if (ending.text === undefined)
      throw new FinalError(`output: the program printed over ${maxOutputBytes} bytes`);
    unstored.set(id, ending.text);
    const { status } = await finish(resultOf(ending.text))
      .catch(async (error: unknown) => {
        if (error instanceof FoldworkError && error.code === "limit_exceeded")
          throw new FinalError(`output: ${error.message}`);
        await keep(ending);
        throw error;
      })
      .finally(() => unstored.delete(id));
    await out.value({ id, status }, `${id} ${endings[status] ?? `is ${status}`}`);
    return true;
  }

  async function handle(...given: Parameters<typeof perform>): Promise<void> {
    const [item, signal] = given;
    const performing = perform(...given);
    const ended = performing.catch(() => {}).finally(() => programs.delete(ended));
    programs.add(ended);
    try {
      if (await performing) return;
    } catch (error) {
      if (error instanceof Error) reported.add(error);
      // A program that cannot start is not the item's fault. Stop the worker, which releases the
      // item.
      if (error instanceof SpawnError) broken.abort(error);
      else {
        warn(`${item.id} failed in attempt ${item.lease.attempt}: ${messageOf(error)}`);
        throw error;
      }
    }
    await aborted(signal);
    if (signal.reason instanceof Error) reported.add(signal.reason);
    throw signal.reason;
  }

  const { allNamespaces, allRealms } = flags;
  const driver =
    "local" in backend
      ? await driveSchedules(backend.local, { allNamespaces, allRealms })
      : undefined;
  const worker =
    "local" in backend
      ? backend.local.workers.items(options, (item, { signal, settle }) =>
          handle(item, signal, (output) =>
            settle((tx) => tx.items.finish(item.id, { token: item.lease.token, output })),
          ),
        )
      : backend.remote.workers.items(options, (item, { signal, finish }) =>
          handle(item, signal, finish),
        );
  worker.errors.subscribe((error) => {
    const isFatal =
      error instanceof FoldworkError &&
      ["forbidden", "invalid_input", "not_found"].includes(error.code) &&
      programs.size === 0;
    if (isFatal) broken.abort(error);
    else if (!(error instanceof Error && reported.has(error))) warn(messageOf(error));
  });

  const reasons = [aborted(interrupted), aborted(broken.signal)];
  await Promise.race([...reasons, ...(untilIdle ? [workerIdle(worker)] : [])]);
  const stopped = worker.stop({ graceMs: maxTimerMs });
  const halting = setTimeout(
    () => halted.abort(),
    broken.signal.aborted ? 0 : (grace ?? defaultGraceMs),
  );
  while (programs.size > 0) await Promise.all(programs);
  clearTimeout(halting);
  halted.abort();
  // Let handlers' failures be recorded before the remaining work is released.
  await new Promise(setImmediate);
  await Promise.all([stopped, worker.stop({ graceMs: 0 }), driver?.stop()]);
  broken.signal.throwIfAborted();
}

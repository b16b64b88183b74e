import { field, throwIfAborted, validateNow } from "@foldwork/events";
import type { Definition } from "@foldwork/projections";
import { z } from "zod";
import { childOf } from "../async/signals.ts";
import { fingerprintOf, provenanceOf } from "../projections/fingerprints.ts";
import { liveEntry } from "../projections/registry.ts";
import { admit, type Runtime } from "../runtime.ts";
import type { State } from "../store/port.ts";
import { readCurrent } from "./reads.ts";

/**
 * How far a projection's table is behind the log. Queries catch the table up first, so they never
 * see the lag.
 */
export interface ProjectionProgress {
  /** Returns the number of events that the table has yet to fold. */
  lag(): Promise<number>;
  /** Resolves once the log has reached `seq` and the table has folded it. */
  waitFor(seq: number, options?: { readonly signal?: AbortSignal }): Promise<void>;
}

/** Commits within this time share one catch-up. */
const debounceMs = 20;
/** How often to poll for other processes' commits. */
const pollMs = 500;

/**
 * Whether the engine catches this projection up in the background. That includes a typed table,
 * since plain SQL may read it without any Foldwork query to trigger a catch-up.
 */
const isUnattended = ({ background, options }: Definition): boolean =>
  background || options.table !== undefined;

/** Whether a typed table is behind, and able to advance. */
export function hasLaggingTarget({ tables }: Runtime, state: State): boolean {
  return [...tables.targets.keys()].some((definition) => tables.isBehind(definition, state));
}

export function catchUpBackground({ tables, closing }: Runtime): Promise<void> {
  return tables.write(
    { needs: ({ definition }) => isUnattended(definition), signal: closing },
    async () => {},
  );
}

/**
 * Keeps background projections and typed tables caught up. Its timers do not keep the process
 * alive.
 */
export function foldInBackground(runtime: Runtime): void {
  const { projectionRegistry, connection, tables, codeChanges, isTool, tail, closing } = runtime;
  if (!projectionRegistry.all.some(isUnattended)) return;
  let soon: NodeJS.Timeout | undefined;
  const catchUp = async (): Promise<void> => {
    try {
      const state = await connection.read(async (snapshot) => snapshot.state);
      const behind = projectionRegistry.all.filter(
        (one) => isUnattended(one) && tables.isBehind(one, state),
      );
      // The command's code may not be deployed, so it leaves a table of other code to the application.
      const due = behind.filter(
        (one) =>
          !isTool ||
          (provenanceOf(state, one) ?? fingerprintOf(one))?.code === fingerprintOf(one)?.code,
      );
      if (due.length === 0) return;
      await codeChanges.settle(due.filter((one) => codeChanges.isPending(one, state)));
      await tables.write(
        { needs: ({ definition }) => due.includes(definition), signal: closing },
        async () => {},
      );
    } catch (error) {
      // A reducer's failure is reported when its table halts. After any other error, the next poll
      // retries.
      const name = projectionRegistry.all
        .filter(isUnattended)
        .map((one) => one.name)
        .join(", ");
      if (!closing.aborted) runtime.report(error, { kind: "projection", name });
    } finally {
      soon = undefined;
    }
  };
  const schedule = (): void => {
    soon ??= setTimeout(catchUp, debounceMs).unref();
  };
  const poll = setInterval(schedule, pollMs).unref();
  tail.onCommit.add(schedule);
  closing.addEventListener("abort", () => {
    clearInterval(poll);
    clearTimeout(soon);
    tail.onCommit.delete(schedule);
  });
  schedule();
}

const waitInput = z.strictObject({ seq: field.seq, signal: field.signal.optional() });

export function progressOf(runtime: Runtime, projection: Definition): ProjectionProgress {
  return {
    async lag() {
      admit(runtime);
      const definition = runtime.projectionRegistry.resolve(projection);
      return runtime.connection.read(
        async ({ state }) => state.head - (liveEntry(state.catalog, definition)?.checkpoint ?? 0),
      );
    },
    async waitFor(seq, options) {
      admit(runtime);
      const { signal } = validateNow(waitInput, { ...options, seq }, "waitFor");
      if ((await runtime.connection.head()) < seq) {
        const waiting = childOf(runtime.closing, signal);
        runtime.tail.follow(waiting.signal);
        await runtime.tail.beyond(seq - 1, waiting.signal);
        waiting.abort(null);
      }
      throwIfAborted(signal);
      runtime.closing.throwIfAborted();
      await readCurrent(runtime, async (source) => source.table(projection));
    },
  };
}

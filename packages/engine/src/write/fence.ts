// Enforces the maintenance fence, which blocks every write except those made inside `maintenance`.

import { AsyncLocalStorage } from "node:async_hooks";
import { FoldworkError, hasCode } from "@foldwork/events";
import { extendLeasesAfterMaintenance, hasExpired } from "@foldwork/machines";
import { rootAccess } from "../read/scope.ts";
import type { Runtime } from "../runtime.ts";
import { requireFormat, type State, type Transaction } from "../store/port.ts";
import { commandContextOf } from "./built-in-work.ts";
import type { WriteScope } from "./write-scope.ts";

/** Lets a write through the fence. Code inside `maintenance` carries one in its async context. */
export interface Pass {
  readonly holder: string;
  /** The id of the fenced store. It is cleared when the maintenance ends. */
  storeId: string | undefined;
}

export const passes = new AsyncLocalStorage<Pass>();

export function currentPass(storeId: string): Pass | undefined {
  const pass = passes.getStore();
  return pass?.storeId === storeId ? pass : undefined;
}

export function requireUnfenced({ fence }: State, now: string, pass: Pass | undefined): void {
  if (pass?.storeId !== undefined) {
    if (fence?.holder === pass.holder) return;
    throw new FoldworkError(
      "lease_lost",
      "the maintenance fence expired or was ended, and others may have written since",
    );
  }
  if (!fence || hasExpired(fence, now)) return;
  const { holder, since, expiresAt } = fence;
  const remedy =
    (since ?? now) > now
      ? `it began at ${since}, ahead of the clock; if that process is gone, run foldwork end-maintenance`
      : "write again when that ends";
  throw new FoldworkError("maintenance", `the store is under maintenance by ${holder}; ${remedy}`, {
    holder,
    expiresAt,
  });
}

/** Lowers the fence, and extends leases by the time for which the fence blocked their renewal. */
export async function lowerFence(writeScope: WriteScope): Promise<void> {
  const { transaction } = writeScope.batch;
  const since = transaction.state.fence?.since;
  const ctx = commandContextOf(writeScope, rootAccess);
  // Maintenance may be the way to fix a halted table, so a halted table must not keep the fence up.
  if (since)
    await extendLeasesAfterMaintenance(ctx, since).catch((error: unknown) => {
      if (!hasCode(error, "corrupt", "projection_failed", "unsupported_version")) throw error;
    });
  await transaction.setFence(null);
  writeScope.batch.fenceLowered = true;
}

/**
 * Returns the check of the store's format and fence that the caller's writes must pass under the
 * lock.
 */
export function writeCheckOf({ connection, time }: Runtime): (transaction: Transaction) => void {
  const pass = currentPass(connection.id);
  return ({ state }) => {
    requireFormat(state.format);
    requireUnfenced(state, time.of(state), pass);
  };
}

/** Runs a write that appends no event, and so needs no projection to be caught up. */
export function writeOutsideLog<T>(
  runtime: Runtime,
  work: (transaction: Transaction) => Promise<T>,
  long?: "long",
): Promise<T> {
  const gate = writeCheckOf(runtime);
  return runtime.connection.write((transaction) => {
    gate(transaction);
    return work(transaction);
  }, long);
}

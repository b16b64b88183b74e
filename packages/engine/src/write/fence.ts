// The maintenance fence, as each write meets it.
import { AsyncLocalStorage } from "node:async_hooks";
import { FoldworkError } from "@foldwork/events";
import { hasRunOut } from "@foldwork/machines";
import { requireFormat, type State, type Transaction } from "../port.ts";
import type { Runtime } from "../runtime.ts";

/** Carried by whatever is called from inside `maintenance`. */
export interface Pass {
  readonly holder: string;
  /** The store that it is for, while the fence is meant to stand. */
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
      "the maintenance fence lapsed, and another has taken it since",
    );
  }
  if (!fence || hasRunOut(fence, now)) return;
  throw new FoldworkError(
    "maintenance",
    `the store is under maintenance by ${fence.holder}; write again when that ends`,
    { ...fence },
  );
}

/** The checks that the caller's writes must pass under the lock. */
export function gateOf({ connection, time }: Runtime): (transaction: Transaction) => void {
  const pass = currentPass(connection.id);
  return ({ state }) => {
    requireFormat(state.format);
    requireUnfenced(state, time.of(state), pass);
  };
}

/** A write that folds nothing, and so needs no projection. */
export function writeOutsideLog<T>(
  runtime: Runtime,
  work: (transaction: Transaction) => Promise<T>,
  long?: "long",
): Promise<T> {
  const gate = gateOf(runtime);
  return runtime.connection.write((transaction) => {
    gate(transaction);
    return work(transaction);
  }, long);
}

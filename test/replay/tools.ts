// What a module's commands and model are written with.
import crypto from "node:crypto";
import { syncBuiltinESMExports } from "node:module";
import fc from "fast-check";
import { v7 } from "uuid";

export class Refusal extends Error {
  constructor(code) {
    super(code);
    this.code = code;
  }
}

/** The model's way to say that the engine must refuse with this code. */
export function refuse(code) {
  throw new Refusal(code);
}

export const iso = (ms) => (ms === null || ms === undefined ? ms : new Date(ms).toISOString());

export const compare = (a, b) => (a < b ? -1 : a > b ? 1 : 0);

/** The arbitrary's value one time in `odds`, and otherwise `undefined`. */
export const sometimes = (arbitrary, odds = 3) =>
  fc.oneof({ weight: odds - 1, arbitrary: fc.constant(undefined) }, { weight: 1, arbitrary });

/** Leases, delays and clock jumps share these lengths, so that they often end at the same instant. */
export const span = fc.constantFrom(1000, 2000, 5000);

/** A choice that is made only when the command runs, from what exists by then. See `choose`. */
export const choice = fc.record({ index: fc.nat(99), wild: sometimes(fc.constant(true), 6) });

/** Mostly one of the `likely`, on which a command should succeed; now and then one of `any`. */
export function choose({ index, wild }, likely, any) {
  const pool = wild || likely.length === 0 ? any : likely;
  return pool[index % pool.length];
}

/** Makes generated ids depend on the clock and the head alone, until the result is called. */
export function fixRandomIds() {
  const fillWith = (randomFillSync) => {
    Object.assign(crypto, { randomFillSync });
    syncBuiltinESMExports();
    // uuid keeps the random bytes of 16 ids in stock.
    for (let count = 0; count < 16; count++) v7({ msecs: 0 });
  };
  const real = crypto.randomFillSync;
  fillWith((bytes) => bytes.fill(0));
  return () => fillWith(real);
}

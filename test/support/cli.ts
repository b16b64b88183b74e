import { expect } from "vitest";
import { cli } from "./processes.ts";

/** Runs the built command on one store. */
export function commandOn(address) {
  const run = (args, options?) => cli([...args, "--db", address], options);
  const ok = async (args, options?) => {
    const result = await run(args, options);
    expect(result.code, result.stderr).toBe(0);
    return result;
  };
  return {
    run,
    /** The text of a command that must succeed. */
    text: async (...args) => (await ok(args)).stdout,
    /** Its values under `--json`. */
    json: async (...args) => (await ok([...args, "--json"])).lines(),
  };
}

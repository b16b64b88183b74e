import { range } from "../support/observe.ts";

const { FOLDWORK_SEED, FOLDWORK_RUNS } = process.env;

/** `FOLDWORK_RUNS` seeds from `FOLDWORK_SEED` on. A seed that is named alone runs alone. */
export function chosenSeeds(usualCount) {
  const first = Number(FOLDWORK_SEED ?? 1);
  return range(first, first + Number(FOLDWORK_RUNS ?? (FOLDWORK_SEED ? 1 : usualCount)) - 1);
}

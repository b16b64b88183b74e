import { hasCode } from "@foldwork/events";
import type { RowFault } from "@foldwork/projections";

/** Gives `undefined`, and notes the row in `faults`, when the work meets one that is unreadable. */
export async function passingOver<T>(
  faults: RowFault[],
  work: () => Promise<T>,
): Promise<T | undefined> {
  try {
    return await work();
  } catch (error) {
    if (!hasCode(error, "corrupt") || error.details.key === undefined) throw error;
    faults.push({ key: error.details.key as RowFault["key"], message: error.message });
    return undefined;
  }
}

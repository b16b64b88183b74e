import type { Engine, Status } from "@foldwork/engine";
import type { Caller } from "./access.ts";

/** The store's status, without what would tell a caller of scopes that it may not see. */
export type CallerStatus = Pick<Status, "storeId" | "now" | "head" | "projections" | "consumers">;

export async function statusFor(engine: Engine, caller: Caller): Promise<CallerStatus> {
  const status = await engine.status();
  if (caller.seesAll) return status;
  const { storeId, now, head } = status;
  const projections = status.projections.map(({ fault, ...projection }) => ({
    ...projection,
    fault: fault && { code: fault.code, message: "the projection is halted" },
  }));
  // A consumer may follow more than its own namespace, and its fault may quote what it met there.
  const consumers = status.consumers
    .filter((consumer) => caller.sees(consumer))
    .map(({ fault, ...consumer }) => ({
      ...consumer,
      fault: fault && { code: fault.code, message: "the consumer has stopped" },
    }));
  return { storeId, now, head, projections, consumers };
}

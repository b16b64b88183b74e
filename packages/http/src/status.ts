import type { Engine, Status } from "@foldwork/engine";
import { internalsOf } from "@foldwork/engine/catalogue";
import type { Caller } from "./access.ts";

/** The store's status, without anything that would reveal scopes that the caller may not see. */
export type CallerStatus = Pick<
  Status,
  "storeId" | "now" | "head" | "projections" | "consumers" | "problems"
>;

export async function statusFor(engine: Engine, caller: Caller): Promise<CallerStatus> {
  if (caller.seesAll) return engine.status();
  const { allNamespaces, ...scope } = caller.reach;
  const status = await internalsOf(engine.scope(scope)).status({ allNamespaces });
  const { storeId, now, head, problems } = status;
  const projections = status.projections.map(({ fault, ...projection }) => ({
    ...projection,
    fault: fault && { code: fault.code, message: "the projection is halted" },
  }));
  // A consumer may follow other namespaces, and its fault message may quote an event from one.
  const consumers = status.consumers
    .filter((consumer) => caller.sees(consumer))
    .map(({ fault, ...consumer }) => ({
      ...consumer,
      fault: fault && { code: fault.code, message: "the consumer has stopped" },
    }));
  return { storeId, now, head, projections, consumers, problems };
}

import type { ConsumerStatus } from "@foldwork/engine";
import type { ComponentChildren, JSX } from "preact";
import type { PageContext } from "../scene.ts";
import { reachOf } from "../server.ts";
import { count } from "../words.ts";
import { Why } from "./events.tsx";
import { errorView, Facts } from "./values.tsx";

type Reader = Pick<ConsumerStatus, "fault" | "checkpoint" | "lag">;

/** Shows how far a consumer or a projection has read in the log, and the fault that stopped it. `own` has the fields that only one of the two has. */
export async function progressOf(
  { server, caller }: PageContext,
  { fault, checkpoint, lag }: Reader,
  own: Readonly<Record<string, ComponentChildren>>,
): Promise<JSX.Element> {
  // The event may be in any scope, which its link must name.
  const seq = fault?.seq;
  const { rows: [event] = [] } = seq
    ? await server.events({ ...reachOf(caller), through: seq, last: 1 })
    : {};
  return (
    <Facts
      of={{
        Error: errorView(fault?.message),
        Event: event && event.seq === seq ? <Why of={event}>seq {seq}</Why> : seq && `seq ${seq}`,
        ...own,
        Checkpoint: `seq ${count(checkpoint)}`,
        Behind: count(lag),
      }}
    />
  );
}

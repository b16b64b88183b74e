import type { ConsumerStatus } from "@foldwork/engine";
import type { ComponentChildren, JSX } from "preact";
import { count } from "../words.ts";
import { Link } from "./links.tsx";
import { errorView, Facts } from "./values.tsx";

interface Props {
  readonly of: Pick<ConsumerStatus, "fault" | "checkpoint" | "lag">;
  /** Extra fields that only a consumer, or only a projection, has. */
  readonly own: Readonly<Record<string, ComponentChildren>>;
}

/** Shows how far a consumer or a projection has read in the log, and the fault that stopped it. */
export function Progress({ of: { fault, checkpoint, lag }, own }: Props): JSX.Element {
  return (
    <Facts
      of={{
        Error: errorView(fault?.message),
        Event: fault?.seq && (
          <Link to={{ page: "log", after: String(fault.seq) }}>seq {fault.seq}</Link>
        ),
        ...own,
        Checkpoint: `seq ${count(checkpoint)}`,
        Behind: count(lag),
      }}
    />
  );
}

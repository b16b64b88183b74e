import type { Client } from "@foldwork/client";
import type { JSX } from "preact";
import { oneOf } from "../address.ts";
import { Act, jsonOf, reasonField, type Subject } from "./action.tsx";

const outcomes = ["succeeded", "failed", "cancelled", "retry"] as const;

interface Props<Row> {
  readonly operation: "jobs.repair" | "runs.repair";
  readonly on: Subject<Row>;
  run(client: Client, repair: Parameters<Client["runs"]["repair"]>[1]): Promise<unknown>;
}

/** The button that records the outcome of a step that needs repair, in a job or a run. */
export function Repair<Row>({ operation, on, run }: Props<Row>): JSX.Element {
  return (
    <Act
      label="Repair"
      operation={operation}
      on={on}
      note="Say what became of it. Retry runs it again, so choose that only if it surely had no effect."
      fields={[
        { name: "outcome", label: "Outcome", options: outcomes, required: true },
        { name: "output", label: "Output as JSON, if it succeeded" },
        { ...reasonField, required: true },
      ]}
      run={async (client, { outcome: given, output, reason = "" }) => {
        const outcome = oneOf(outcomes, given);
        if (outcome === "succeeded")
          return run(client, { outcome, reason, output: jsonOf(output) });
        if (outcome && output === undefined) return run(client, { outcome, reason });
        throw new Error(
          "An output goes only with the outcome “succeeded”. Choose that, or clear the output.",
        );
      }}
    />
  );
}

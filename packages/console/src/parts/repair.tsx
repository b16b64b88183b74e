import type { Client } from "@foldwork/client";
import type { JSX } from "preact";
import { oneOf } from "../address.ts";
import { Act, jsonOf, reasonField } from "./action.tsx";

const outcomes = ["retry", "succeeded", "failed", "cancelled"] as const;

interface Props {
  readonly operation: "jobs.repair" | "runs.repair";
  readonly step: string;
  run(client: Client, repair: Parameters<Client["runs"]["repair"]>[1]): Promise<unknown>;
}

/** The button that records the outcome of a step that needs repair, in a job or a run. */
export function Repair({ operation, step, run }: Props): JSX.Element {
  return (
    <Act
      label="Repair"
      operation={operation}
      on={`Say what became of the step ${step}. Retry it only if it surely had no effect.`}
      fields={[
        { name: "outcome", label: "Outcome", options: outcomes },
        { name: "output", label: "Output as JSON, if it succeeded" },
        { ...reasonField, required: true },
      ]}
      run={(client, { outcome: given, output, reason = "" }) => {
        const outcome = oneOf(outcomes, given) ?? "retry";
        return run(
          client,
          outcome === "succeeded"
            ? { outcome, reason, output: jsonOf(output) }
            : { outcome, reason },
        );
      }}
    />
  );
}

// The command's import and export, without a process for each.
import { beadsLines } from "../../packages/cli/src/import/export.ts";
import { planOf, runPlan } from "../../packages/cli/src/import/plan.ts";

export function syncing(engine) {
  const warnings = [];
  return {
    ...engine,
    warnings,
    load(lines, options = { update: true }) {
      const records = lines.map((value, at) => ({
        place: `line ${at + 1}`,
        value: structuredClone(value),
      }));
      return runPlan({ engine, backend: { local: engine } }, planOf(records), options);
    },
    async save() {
      const lines = [];
      for await (const line of beadsLines(engine, (id, text) => warnings.push(`${id}: ${text}`)))
        lines.push(JSON.parse(JSON.stringify(line)));
      return lines;
    },
  };
}

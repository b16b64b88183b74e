import type { Command } from "commander";
import { subcommand, writing } from "../arguments.ts";
import { completeIds } from "../derive/endings.ts";
import { withEngine } from "../session.ts";

export function addAssign(program: Command): void {
  const examples = ["assign parser agent:b", "update parser --clear assigned-to"];
  writing(
    subcommand(program, "assign <id> <owner>", "let only this owner claim an item", ...examples),
  ).action(
    (
      id: string,
      assignedTo: string,
      options: { actor?: string; requestId?: string },
      command: Command,
    ) =>
      withEngine(command, async ({ engine, out }) => {
        const input = { id };
        await completeIds(engine, "items.update", input, { writes: true });
        const item = await engine.items.update(input.id, { assignedTo }, options);
        await out.value(item, `${item.id} is assigned to ${item.assignedTo}`);
      }),
  );
}

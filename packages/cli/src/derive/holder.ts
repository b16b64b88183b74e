// Lets the holder of an item pass `--owner` instead of the lease's token.

import { FoldworkError } from "@foldwork/engine";
import { everyRow } from "../arguments.ts";
import { isObject } from "../import/fields.ts";
import { existing } from "../session.ts";
import type { CommandOverride, Invocation } from "./run.ts";

export const byOwner: CommandOverride = {
  extend(command) {
    command.options.find(({ long }) => long === "--token")?.makeOptionMandatory(false);
    command.option("--owner <owner>", "its holder, in place of --token");
  },
  async prepare(call) {
    const { command, input, backend } = call;
    if (input.token !== undefined || input.force) return;
    const owner: string | undefined =
      "remote" in backend
        ? ((await backend.remote.caller()).name ?? undefined)
        : command.opts().owner;
    if (owner !== undefined) input.token = await tokenOf(call, String(input.id), owner);
    else if (command.name() !== "release") command.error("give --token or --owner");
  },
};

/**
 * Returns the token of the owner's last claim, even if that lease has ended, so that a repeat with
 * the same request id has the same input.
 */
async function tokenOf({ view }: Invocation, id: string, owner: string): Promise<number> {
  const { lease } = existing(await view.items.get(id), "item", id);
  if (lease?.owner === owner) return lease.token;
  let token: number | undefined;
  for await (const { type, data, seq } of everyRow((page) => view.items.history(id, page)))
    if (type === "item.claimed" && isObject(data) && data.owner === owner) token = seq;
  if (token !== undefined) return token;
  const message = `${JSON.stringify(owner)} does not hold item ${JSON.stringify(id)}; claim it first`;
  throw new FoldworkError("lease_lost", message);
}

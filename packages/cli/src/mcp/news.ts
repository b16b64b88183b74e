// The notes that others have put on an item since an agent claimed it.

import type { Item } from "@foldwork/engine";
import { leasesOf } from "../standing.ts";
import { shorten } from "../text.ts";
import type { Agent } from "./agent.ts";
import { fitting, quoted } from "./replies.ts";

/** With a whole reply beside them, they stay under 16 kB. */
const mostBytes = 3000;

/** On all that it holds. */
export async function unread(agent: Agent): Promise<string[]> {
  const held = await leasesOf(agent.api, agent.name);
  for (const token of agent.shown.seen.keys())
    if (!held.some(({ lease }) => lease?.token === token)) agent.shown.seen.delete(token);
  return unreadOn(agent, held);
}

/** Those that it gives count as read. What does not fit comes with the next reply. */
export async function unreadOn(
  { api, name, shown: { seen } }: Agent,
  held: readonly Item[],
): Promise<string[]> {
  const lines: string[] = [];
  let room = mostBytes;
  for (const { id, lease } of held) {
    if (!lease) continue;
    for (let isMore = true; isMore; ) {
      const { rows, next } = await api.items.evidence(id, {
        since: seen.get(lease.token) ?? lease.token,
      });
      for (const { seq, author, text } of rows) {
        if (author !== name && text !== null) {
          const by = author === null ? "" : ` by ${quoted(shorten(author, 40))}`;
          const part = fitting(text, 1000);
          const line = `New comment on ${quoted(id)}${by}: ${quoted(part)}${part === text ? "" : " [Cut. Call read for all of it.]"}`;
          room -= Buffer.byteLength(JSON.stringify(line));
          if (room < 0 && lines.length > 0)
            return [...lines, "More comments come with your next call."];
          lines.push(line);
        }
        seen.set(lease.token, seq);
      }
      isMore = next !== undefined;
    }
  }
  return lines;
}

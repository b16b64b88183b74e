// Finds the comments that others have added to an item since an agent claimed it.

import type { Item } from "@foldwork/engine";
import { leasesOf } from "../owner-state.ts";
import { shorten } from "../text.ts";
import type { Agent } from "./agent.ts";
import { quoted, truncated } from "./replies.ts";

/** The size limit for the comments in one reply, which keeps the whole reply under 16 kB. */
const maxBytes = 3000;

/** Returns the unread comments on all the items that the agent holds. */
export async function unread(agent: Agent): Promise<string[]> {
  const held = await leasesOf(agent.api, agent.name);
  for (const token of agent.shown.seen.keys())
    if (!held.some(({ lease }) => lease?.token === token)) agent.shown.seen.delete(token);
  return unreadOn(agent, held);
}

/**
 * Returns the unread comments on these items, and marks them as read. Comments that do not fit come
 * with the next reply.
 */
export async function unreadOn(
  { api, name, shown: { seen } }: Agent,
  held: readonly Item[],
): Promise<string[]> {
  const lines: string[] = [];
  let room = maxBytes;
  for (const { id, lease } of held) {
    if (!lease) continue;
    for (let isMore = true; isMore; ) {
      const { rows, next } = await api.items.evidence(id, {
        since: seen.get(lease.token) ?? lease.token,
      });
      for (const { seq, author, text } of rows) {
        if (author !== name && text !== null) {
          const by = author === null ? "" : ` by ${quoted(shorten(author, 40))}`;
          const part = truncated(text, 1000);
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

// The `finish` tool, which ends an agent's work on an item. If the item cannot be finished, the
// agent's text is stored as a comment, so that it is not lost.

import { hash } from "node:crypto";
import { FoldworkError, type Item } from "@foldwork/engine";
import { isObject } from "../import/fields.ts";
import { existing } from "../session.ts";
import type { Agent } from "./agent.ts";
import { unreadOn } from "./news.ts";
import { quoted } from "./replies.ts";

export const outcomes = ["done", "release", "fail", "block"] as const;

interface Finishing {
  readonly id: string;
  readonly outcome: (typeof outcomes)[number];
  readonly text?: string;
  readonly key?: string;
}

export async function finish(agent: Agent, input: Finishing): Promise<string> {
  const { id, outcome, text, key: requestId } = input;
  const { items, request } = agent.api;
  const first = requestId === undefined ? undefined : await request(requestId);
  const result = first && /\.(finish|release|fail|block)$/.test(first.command) && first.result;
  if (isObject(result) && result.id === id) return said(input, String(result.status));
  const { refusedFinish } = agent.shown;
  if (refusedFinish && refusedFinish.key === requestId) return refusedFinish.answer;

  let isKept = !text?.trim();
  async function keep(): Promise<void> {
    if (isKept || !text) return;
    const noteId = requestId && hash("sha256", JSON.stringify([requestId, id, text]));
    await items.comment(id, text, { requestId: noteId });
    isKept = true;
  }
  const item = existing(await items.get(id), "item", id);
  try {
    if (first) throw new FoldworkError("conflict", "that key was used for another call");
    if (item.lease?.owner !== agent.name)
      throw new FoldworkError("lease_lost", `you do not hold item ${quoted(id)}`);
    const { token } = item.lease;
    if (outcome === "release") await keep();
    const unread = await unreadOn(agent, [item]);
    if (unread.length > 0) {
      await keep();
      const again = `call finish again${requestId ? " with a new key" : ""}`;
      const answer = [
        `${quoted(id)} is not finished yet. Read what follows, and then ${again}.`,
        ...unread,
      ].join("\n");
      if (requestId) agent.shown.refusedFinish = { key: requestId, answer };
      return answer;
    }
    const endings: Record<typeof outcome, () => Promise<Item>> = {
      done: () => items.finish(id, { token, output: text, requestId }),
      release: () => items.release(id, { token, requestId }),
      fail: () => items.fail(id, { token, reason: text, requestId }),
      block: () => items.block(id, { token, reason: text, requestId }),
    };
    return said(input, (await endings[outcome]()).status);
  } catch (error) {
    if (!(error instanceof FoldworkError) || !text?.trim()) throw error;
    await keep().catch(() => {});
    const fate = isKept ? "your text was kept as a comment" : "your text could not be stored";
    throw new FoldworkError(error.code, `${error.message}; ${fate}`);
  }
}

function said({ id, outcome }: Finishing, status: string): string {
  const why =
    outcome === "done" && status === "open"
      ? " It has a blocker or a live child, and comes back with your text when those are done."
      : "";
  return `${quoted(id)} is ${status}.${why}`;
}

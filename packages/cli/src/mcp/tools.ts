// The MCP tools. Each matches a step in an agent's workflow, and may call several operations.

import { FoldworkError } from "@foldwork/engine";
import { z } from "zod";
import { ownerStateOf } from "../owner-state.ts";
import { counted, shorten } from "../text.ts";
import { priorities, statuses } from "../words.ts";
import { type Tool, tool, works } from "./agent.ts";
import { finish, outcomes } from "./finish.ts";
import { context, listed, notice, quoted, truncated } from "./replies.ts";

const id = z.string().describe("The item's id, or its ending");
const key = z
  .string()
  .optional()
  .describe("A new UUID. A repeat with the same key has no second effect");
const filter = {
  labels: z.array(z.string()).optional(),
  under: z.string().optional().describe("Only descendants of this item"),
  skills: z.array(z.string()).optional(),
};
const fields = {
  description: z.string().optional(),
  priority: z.enum(priorities).optional(),
  labels: filter.labels,
  assignedTo: z.string().optional().describe("The only owner who may claim it"),
};
const after = z.string().optional().describe("From an answer that was cut");

export const tools: Readonly<Record<string, Tool>> = {
  ready: tool({
    description:
      "List what is ready for you, most urgent first, with what you hold, your binding and your mail.",
    input: z.strictObject({
      ...filter,
      byUnblocking: z.boolean().optional().describe("Put first what most other work waits for"),
      after,
    }),
    async run(agent, { byUnblocking, skills, ...input }) {
      const { api, name, role } = agent;
      const page = { ...input, limit: 20 };
      const wanted = { ...page, skills, owner: name };
      const { rows, next } = await (role === "review"
        ? api.items.list({ ...page, status: "in_review" })
        : byUnblocking
          ? api.items
              .unblocking(wanted)
              .then(({ rows, next }) => ({ rows: rows.map(({ item }) => item), next }))
          : api.items.ready(wanted));
      const list = listed(
        rows,
        next,
        role === "review" ? "Nothing is in review." : "Nothing is ready.",
      );
      if (input.after) return list;
      const { held, lapsed, binding, mail } = await ownerStateOf(api, name);
      const about = [
        ...held.slice(0, 5).map(({ id }) => `You hold ${quoted(id)}.`),
        ...lapsed
          .slice(0, 5)
          .map(({ id }) => `Your lease on ${quoted(id)} has expired. Claim it again to go on.`),
        ...(mail > 0 && works(agent) ? [`${counted(mail, "signal")} for you: call mailbox.`] : []),
        ...(binding ? [`You are bound to ${quoted(binding.item.id)}.`, binding.text] : []),
      ];
      const whole = [list, ...about].join("\n");
      const part = truncated(whole);
      return part === whole ? whole : `${part}\n[Cut. For the rest, call read.]`;
    },
  }),
  claim: tool({
    description:
      "Take an item to work on, and get its context. Without an id, takes the first that is ready. Claiming one that you hold renews its lease.",
    roles: ["work"],
    input: z.strictObject({ id: id.optional(), ...filter, key }),
    async run(agent, { id, key: requestId, ...filter }) {
      const { api, name: owner, leaseMs, onClaim } = agent;
      const claim = { owner, leaseMs, requestId };
      const lease = id === undefined ? undefined : (await api.items.get(id))?.lease;
      const item = await (id === undefined
        ? api.items.claimNext({ ...filter, ...claim })
        : lease?.owner === owner
          ? api.items.renew(id, { token: lease.token, leaseMs })
          : api.items.claim(id, { skills: filter.skills, ...claim }));
      if (!item) return "Nothing is ready. Stop, or try again later.";
      // A repeated key returns its first result forever, even after that claim's lease has ended.
      if (
        requestId !== undefined &&
        (await api.items.get(item.id))?.lease?.token !== item.lease?.token
      ) {
        const message = `that key claimed ${quoted(item.id)} before, and you no longer hold it; claim with a new key`;
        throw new FoldworkError("conflict", message);
      }
      onClaim?.(item);
      const until = onClaim ? "" : ` until ${item.lease?.expiresAt}; claim it again to keep it`;
      return `You hold ${quoted(item.id)}${until}. Call finish when you are done.\n${await context(agent, item.id)}`;
    },
  }),
  read: tool({
    description:
      "Read an item with its description, inputs, parents, comments and what holds it back.",
    input: z.strictObject({
      id,
      offset: z.int().nonnegative().optional().describe("From an answer that was cut"),
    }),
    run: (agent, { id, offset }) => context(agent, id, offset),
  }),
  search: tool({
    description:
      "Find items by words in their title, description or comments. Without words, list them by status or parent.",
    input: z.strictObject({
      text: z.string().optional(),
      status: z
        .enum(statuses)
        .optional()
        .describe("By default any with text, and live ones without"),
      labels: filter.labels,
      under: filter.under.describe("Only descendants of this item; not with text"),
      after,
    }),
    async run({ api: { items } }, { text = "", under, ...filter }) {
      if (text.trim() && under)
        throw new FoldworkError("invalid_input", "give text or under, not both");
      const page = { ...filter, limit: 20 };
      const { rows, next } = await (text.trim()
        ? items.search(text, page)
        : items.list({ ...page, under }));
      return listed(rows, next, "Nothing matches.");
    },
  }),
  add: tool({
    description: "Add an item, such as a part of yours or something that you found.",
    roles: ["work"],
    input: z.strictObject({
      title: z.string(),
      ...fields,
      parent: z.string().optional().describe("It cannot complete before this child"),
      blockedBy: z.array(z.string()).optional().describe("Items that must complete first"),
      key,
    }),
    run: async ({ api }, { key: requestId, ...item }) =>
      `Added ${quoted((await api.items.create(item, { requestId })).id)}.`,
  }),
  update: tool({
    description: "Change an item that you hold or added. Labels replace those that it has.",
    roles: ["work"],
    input: z.strictObject({ id, title: z.string().optional(), ...fields, key }),
    run: ({ api }, { id, key: requestId, ...patch }) =>
      api.items.update(id, patch, { requestId }).then(() => "Updated."),
  }),
  link: tool({
    description:
      "Link two items: from blocks to, is a child of it (parent), is related to it, or was found in working on it (derived_from).",
    roles: ["work"],
    input: z.strictObject({
      from: z.string(),
      to: z.string(),
      kind: z.enum(["blocks", "parent", "related", "derived_from"]),
      remove: z.boolean().optional().describe("Unlink them"),
      key,
    }),
    async run({ api: { edges } }, { key: requestId, remove, ...edge }) {
      await (remove ? edges.unlink : edges.link)(edge, { requestId });
      return remove ? "Unlinked." : "Linked.";
    },
  }),
  comment: tool({
    description: "Put a note on an item, such as progress or a finding.",
    roles: ["work", "review"],
    input: z.strictObject({ id, text: z.string(), key }),
    run: ({ api }, { id, text, key: requestId }) =>
      api.items.comment(id, text, { requestId }).then(() => "Noted."),
  }),
  finish: tool({
    description:
      "End your work on an item that you hold: done; release, to give it back; fail, to have it tried again; or block, if it needs a person.",
    roles: ["work"],
    input: z.strictObject({
      id,
      outcome: z.enum(outcomes).default("done"),
      text: z
        .string()
        .optional()
        .describe(
          "For done, the result that later items get. For release, a note for the next agent. Otherwise the reason",
        ),
      key,
    }),
    run: finish,
  }),
  review: tool({
    description: "Confirm an item that is in review, or reject it with a reason.",
    roles: ["review"],
    input: z.strictObject({
      id,
      verdict: z.enum(["confirm", "reject"]),
      text: z.string().optional().describe("Why. A rejection needs it"),
      key,
    }),
    async run({ api: { items }, name: owner }, { id, verdict, text, key: requestId }) {
      if (verdict === "reject" && !text)
        throw new FoldworkError("invalid_input", "text: say why the item is rejected");
      const item = await (verdict === "confirm"
        ? items.confirm(id, { owner, text, requestId })
        : items.reject(id, { reason: text ?? "", requestId }));
      const why =
        item.status !== "in_review"
          ? ""
          : item.claimedBy.includes(owner)
            ? " You worked on it, so another must confirm it."
            : " It needs more than your confirmation.";
      return `${quoted(id)} is ${item.status}.${why}`;
    },
  }),
  send: tool({
    description: "Send a message to another owner's mailbox.",
    roles: ["work"],
    input: z.strictObject({
      owner: z.string().describe("Such as agent:b"),
      text: z.string(),
      id: id.optional().describe("The item that it is about"),
      key,
    }),
    async run({ api, name: from }, { owner, text, id: ref, key: requestId }) {
      await api.mailboxes.signal(
        owner,
        { reason: "message", ref, payload: { from, text } },
        { requestId },
      );
      return "Sent.";
    },
  }),
  mailbox: tool({
    description: "Read the signals that have come for you, and mark them as read.",
    roles: ["work"],
    input: z.strictObject({
      from: z.int().positive().optional().describe("Read again from this number"),
      key,
    }),
    async run({ api: { mailboxes }, name }, { from, key }) {
      const batch = from
        ? undefined
        : await mailboxes.claim(name, { owner: name, leaseMs: 60_000, requestId: key });
      if (!from && !batch) return "No signals.";
      const { rows, next } = await mailboxes.signals(name, {
        from: from ?? batch?.processing?.from,
        to: batch?.processing?.to,
        limit: 10,
      });
      if (batch)
        await mailboxes.complete(name, {
          token: batch.lease.token,
          requestId: key && `${key}:read`,
        });
      const lines = rows.map(
        ({ sequence, reason, ref, payload }) =>
          `${sequence}: ${shorten(quoted({ reason, ref, payload }), 1000)}`,
      );
      return [
        truncated([notice, ...lines].join("\n")),
        ...(next ? [`There is more: repeat with from=${(rows.at(-1)?.sequence ?? 0) + 1}.`] : []),
      ].join("\n");
    },
  }),
};

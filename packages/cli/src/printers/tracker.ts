import { text as textOf } from "node:stream/consumers";
import type { Activity, Changes, Evidence, Graph, Item, Tree } from "@foldwork/engine";
import { InvalidArgumentError } from "commander";
import { time, wholeNumber } from "../arguments.ts";
import { type CommandOverride, type Presentation, type Printer, printLine } from "../derive/run.ts";
import { bytesOf } from "../input.ts";
import { fitted } from "../output.ts";
import { counted, shorten } from "../text.ts";

const comment: CommandOverride<Evidence> = {
  print: (note, { input, out }) => out.value(note, `commented on ${input.id}`),
  extend(command) {
    const [, text] = command.registeredArguments;
    if (text) text.argOptional().description += "; without it, or with -, standard input";
    command.allowExcessArguments();
  },
  async prepare({ command, input }) {
    if (input.text !== undefined) input.text = command.args.slice(1).join(" ");
    input.author ??= command.opts().actor;
    if (input.text === undefined && process.stdin.isTTY)
      command.error("give the text, or pipe it in");
    if ((input.text ?? "-") === "-")
      input.text = (await textOf(bytesOf("-"))).replace(/\r?\n$/, "");
  },
};

const search: CommandOverride = {
  none: "Nothing matches.",
  extend: (command) => command.allowExcessArguments(),
  prepare({ command, input }) {
    input.words = command.args.join(" ");
  },
};

const tree: Printer<Tree> = {
  noun: "item",
  async show(value, { out }) {
    const lines = value.nodes.map((node) => {
      const { id, title, status, owner, ready, depth, descendants, finished } = node;
      const holder = status === "in_progress" ? ` by ${owner}` : "";
      const progress = descendants > 0 ? `, ${finished}/${descendants}` : "";
      return fitted(
        `${"  ".repeat(Math.min(depth, 20))}${id} [${ready ? "ready" : status}${holder}${progress}] ${shorten(title, 80)}`,
      );
    });
    const counts = Object.entries(value.counts).filter(([, count]) => count > 0);
    const summary = counts.map(([status, count]) => `${count} ${status}`).join(", ");
    for (const line of lines) await out.say(line);
    await out.value(value, "", summary ? `Below it: ${summary}.` : "It has no children.");
  },
};

const unblocking: Printer<{ item: Item; unblocks: number }> = {
  noun: "item",
  columns: {
    id: ({ item }) => item.id,
    unblocks: ({ unblocks }) => unblocks,
    priority: ({ item }) => item.priority,
    title: ({ item }) => shorten(item.title, 80),
  },
};

/**
 * How many items of each kind `changes` shows by default, so that all four kinds fit on a screen.
 */
const shownOfEach = 10;
const headings = { made: "made", finished: "finished", stuck: "stuck", ready: "newly ready" };

const changes: CommandOverride<Changes> = {
  extend: (command) => command.options.find(({ long }) => long === "--since")?.argParser(sinceOf),
  prepare({ input, out }) {
    if (!out.json) input.limit ??= shownOfEach;
  },
  async print(value, { out }) {
    const lines = (["made", "finished", "stuck", "ready"] as const).flatMap((kind) => {
      const { count, items } = value[kind];
      return [
        `${counted(count, "item")} ${headings[kind]}${count > 0 ? ":" : "."}`,
        ...items.map(({ id, status, title, reason }) =>
          fitted(
            `  ${id} [${status}${kind === "stuck" && reason ? `: ${shorten(reason, 40)}` : ""}] ${shorten(title, 80)}`,
          ),
        ),
        ...(count > items.length
          ? [`  and ${counted(count - items.length, "other")}; --limit shows more`]
          : []),
      ];
    });
    await out.value(value, ...lines, `Next time: --since ${value.seq}`);
  },
};

/** Parses `--since`: a seq, a time, or how long ago. */
function sinceOf(text: string): number | string {
  if (/^\d+$/.test(text)) return wholeNumber(text);
  if (/^\d{4}-.*T.*(Z|[+-]\d\d:\d\d)$/.test(text)) return text;
  if (/^-?[\d.]+ ?[a-z]+$/i.test(text)) return time(text.replace(/^-?/, "-"));
  throw new InvalidArgumentError(
    "It must be a seq, a time with its zone, such as 2026-01-31T00:00:00Z, or how long ago, such as 1d.",
  );
}

const around: CommandOverride<Graph> = {
  extend: (command) => command.allowExcessArguments(),
  prepare({ command, input }) {
    input.ids = command.args;
  },
  print: (graph, { out }) =>
    out.value(
      graph,
      ...graph.nodes.map(({ id, title, status, ready }) =>
        fitted(`${id} [${ready ? "ready" : status}] ${shorten(title, 80)}`),
      ),
      ...graph.edges.map(({ from, kind, to }) => `  ${from} ${kind} ${to}`),
      ...(graph.truncated ? ["Only the nearest are shown."] : []),
    ),
};

const activity: CommandOverride<Activity> = {
  print: (value, { out }) =>
    out.value(
      value,
      ...value.intervals.flatMap(({ from, completed, failed, waitedMs }) =>
        completed + failed === 0
          ? []
          : `${from}  ${completed} completed, ${failed} failed${waitedMs === null ? "" : `, waited ${waitedMs} ms`}`,
      ),
      `${counted(
        value.intervals.reduce((sum, one) => sum + one.completed + one.failed, 0),
        "item",
      )} completed or failed since ${value.intervals[0]?.from}.`,
      ...value.untaken.map(
        ({ job, since }) =>
          `Not being taken: ${job === null ? "items" : `the job ${job}`}, ready since ${since}.`,
      ),
    ),
};

export const tracker: Presentation = {
  printers: { Tree: tree, Unblocking: unblocking },
  specials: {
    "items.comment": comment,
    "items.search": search,
    "items.changes": changes,
    "items.around": around,
    "items.activity": activity,
    "items.resolve": printLine((id: string) => id),
    "items.unblocking": { none: "Nothing is ready." },
    "items.longestChain": { none: "Nothing below it is live." },
  },
};

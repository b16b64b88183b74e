import type { Engine, LoggedEvent } from "@foldwork/engine";
import { type Command, Option } from "commander";
import { each, listing, subcommand, wholeNumber } from "../arguments.ts";
import { interruption } from "../interruption.ts";
import { type Session, withEngine } from "../session.ts";
import { shorten } from "../text.ts";

interface LogFlags {
  readonly after?: number;
  readonly acceptGaps?: boolean;
  readonly type?: string[];
  readonly stream?: string;
  readonly follow?: boolean;
  readonly allNamespaces?: boolean;
  readonly allRealms?: boolean;
  readonly limit?: number;
  readonly at?: Parameters<Engine["at"]>[0];
}

export function addLogCommands(program: Command): void {
  const examples = [
    "log --type 'item.*' --follow",
    "log --stream item/parser",
    "log --after 120 --json",
  ];
  listing(subcommand(program, "log", "print events in order", ...examples))
    .option("--after <seq>", "start after this seq", wholeNumber)
    .option("--accept-gaps", "go on even if events after that seq were removed")
    .option("--type <glob>", "only this type, with * for any part; may be repeated", each)
    .option("--stream <stream>", "only this stream, such as item/parser")
    .addOption(new Option("--follow", "wait for more, until interrupted").conflicts("at"))
    .option("--all-namespaces", "every namespace of the realm")
    .option("--all-realms", "the whole store")
    .action((flags: LogFlags, command: Command) =>
      withEngine(command, (session) => printLog(session, flags)),
    );
}

async function printLog({ engine, out }: Session, flags: LogFlags): Promise<void> {
  const { type: types, at, limit = Number.POSITIVE_INFINITY, ...filter } = flags;
  const through = at ? (await engine.at(at)).seq : Number.POSITIVE_INFINITY;
  const signal = filter.follow ? interruption() : undefined;
  const wide = filter.allNamespaces || filter.allRealms;
  if (limit === 0) return;
  let printed = 0;
  try {
    for await (const event of engine.events({ ...filter, types, signal })) {
      if (event.seq > through) break;
      await out.value(event, out.json ? "" : lineOf(event, wide));
      if (++printed === limit) break;
    }
  } catch (error) {
    if (!signal?.aborted) throw error;
  }
}

function lineOf(event: LoggedEvent, wide: boolean | undefined): string {
  const { seq, at, type, realm, namespace, stream, actor, data } = event;
  const brief = JSON.stringify(data, (_, value: unknown) =>
    value === null || (Array.isArray(value) && value.length === 0) ? undefined : value,
  );
  const parts = [
    String(seq).padStart(5),
    at,
    type.padEnd(18),
    wide && `${realm}/${namespace}`,
    stream,
  ];
  return [...parts, actor && `by ${actor}`, shorten(brief ?? "", 120)].filter(Boolean).join("  ");
}

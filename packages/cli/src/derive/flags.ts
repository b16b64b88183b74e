// Maps an operation's fields to a subcommand's arguments and flags.
import {
  type FieldDescription,
  type Form,
  type OperationDescription,
  propertiesOf,
  readText,
} from "@foldwork/engine/catalogue";
import { Option } from "commander";
import { durationMs, json, oneOf, time, wholeNumber } from "../arguments.ts";
import { completionForms, parseCompletion } from "../completion.ts";
import { parsedNull } from "../flag-values.ts";
import { priorities } from "../words.ts";

/** A field, or a part of one, under the name that it has on the command line. */
export interface Slot extends FieldDescription {
  readonly path: readonly [field: string, part?: string];
  readonly word: string;
  /** The CLI's default for the value, where it differs from the library's default. */
  readonly usual?: string | readonly string[];
}

/** The first argument of an operation on a family of records or a projection. */
const ownName: Slot = {
  name: "name",
  path: ["{name}"],
  word: "name",
  form: "text",
  many: false,
  required: true,
};

const nouns: Readonly<Record<string, string>> = {
  items: "",
  jobs: "job",
  limits: "limit",
  mailboxes: "mailbox",
  schedules: "schedule",
  runs: "run",
  records: "record",
  projections: "projection",
  consumers: "consumer",
  requests: "request",
  tokens: "token",
};

export const kebab = (name: string): string =>
  name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);

/**
 * Returns an operation's subcommand words: `mailboxes.get` is `mailbox show`. Items need no noun.
 */
export function wordsOf({ name, cli }: OperationDescription): string[] {
  const [module = "", ...rest] = name.split(".").filter((part) => part !== "{name}");
  const verbs = rest.map((verb) => (verb === "get" ? "show" : kebab(verb)));
  return cli?.words?.split(" ") ?? [nouns[module] ?? module, ...verbs].filter(Boolean);
}

export function slotsOf(operation: OperationDescription): { positionals: Slot[]; flags: Slot[] } {
  const {
    fields,
    args,
    cli: { names = {}, defaults = {}, positionals = args } = {},
    gives,
  } = operation;
  const slotOf = (field: FieldDescription, ...path: Slot["path"]): Slot => {
    // A list's flag takes one value, so its name is singular. A duration has its own unit, so drop
    // `Ms`.
    const plain = field.name.replace(field.many ? /(?<!statu)s$/ : /Ms$/, "");
    const usual = defaults[path.join(".")];
    const word = names[path.join(".")] ?? kebab(plain);
    return { ...field, path, word, usual, required: field.required && !usual && path.length === 1 };
  };
  const slots = { positionals: [] as Slot[], flags: [] as Slot[] };
  for (const field of fields) {
    const place = positionals.indexOf(field.name);
    const parts = (field.parts ?? []).map((part) => slotOf(part, field.name, part.name));
    const paging = gives.as === "page" && (field.name === "limit" || field.name === "after");
    if (place >= 0 && parts.length > 0) slots.flags.push(...parts);
    else if (place >= 0) slots.positionals[place] = slotOf(field, field.name);
    else if (!paging)
      slots.flags.push(
        slotOf(field, field.name),
        ...parts.filter(({ path }) => names[path.join(".")]),
      );
  }
  const own = operation.name.includes("{name}") ? [ownName] : [];
  return { ...slots, positionals: [...own, ...slots.positionals.filter(Boolean)] };
}

const placeholders: Partial<Record<Form, string>> = {
  whole: "n",
  duration: "duration",
  time: "time",
  json: "json",
};

/** The placeholder for a text flag's value in the help, where it is not the flag's last word. */
const textsByName: Readonly<Record<string, string>> = {
  blockedBy: "id",
  parent: "id",
  under: "id",
  itemId: "id",
  scheduleId: "id",
  ref: "id",
  description: "text",
  reason: "text",
  backend: "name",
  instance: "name",
  source: "name",
};

export function optionOf(slot: Slot): Option {
  const { word, form, many, choices, description = "", usual = slot.default } = slot;
  // Commander already shows a default that is a single string.
  const listed = typeof slot.usual === "string" ? [] : [usual ?? []].flat();
  if (form === "switch") return new Option(`--${word}`, description);
  const own = ownForms[slot.name];
  const placeholder =
    own?.placeholder ?? placeholders[form] ?? textsByName[slot.name] ?? word.split("-").at(-1);
  const parse = own?.parse ?? parserOf(slot);
  const shown = listed.filter((value) => typeof value !== "object");
  const help = [
    description,
    (own?.hint ?? choices?.join(", ")) && `: ${own?.hint ?? choices?.join(", ")}`,
    many && "; may be repeated",
    shown.length > 0 && ` (default: ${shown.join(", ")})`,
  ];
  return new Option(`--${word} <${placeholder}>`, help.filter(Boolean).join("")).argParser<unknown>(
    (text, before) => (many ? [before ?? [], parse(text)].flat() : parse(text)),
  );
}

/** Fields that have a shorter spelling than their JSON. */
const ownForms: Readonly<
  Record<string, { placeholder: string; hint: string; parse(text: string): unknown }>
> = {
  completion: { placeholder: "policy", hint: completionForms, parse: parseCompletion },
};

export function parserOf({ form, choices = [] }: FieldDescription): (text: string) => unknown {
  const parsers = {
    whole: wholeNumber,
    duration: durationMs,
    time,
    json,
    choice: choices.join() === priorities.join() ? priority : oneOf(...choices),
  };
  if (form in parsers) return parsers[form as keyof typeof parsers];
  return (text) =>
    form === "textOrList" && text.startsWith("[") ? json(text) : readText(form, text);
}

/** Parses a priority by its name, or by its number in Beads, such as `1` or `P1`. */
function priority(text: string): string {
  return priorities[Number(/^p?(\d)$/i.exec(text)?.[1])] ?? oneOf(...priorities)(text);
}

/**
 * Sets a slot's value in an input. A part of a field is merged over the value of the field's own
 * flag.
 */
export function put(
  input: Record<string, unknown>,
  { path: [field, part] }: Slot,
  value: unknown,
): void {
  if (value === undefined) return;
  const given = value === parsedNull ? null : value;
  input[field] = part === undefined ? given : { ...propertiesOf(input[field]), [part]: given };
}

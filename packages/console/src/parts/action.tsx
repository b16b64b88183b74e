// A button for an operation. The shell shows its dialog.
import type { Client } from "@foldwork/client";
import type { Json, Scope } from "@foldwork/engine";
import { hasRight, operations } from "@foldwork/engine/catalogue";
import { createContext, type JSX } from "preact";
import { useContext } from "preact/hooks";
import type { Address } from "../address.ts";
import { useScene } from "../scene.ts";

export interface Field {
  readonly name: string;
  readonly label: string;
  readonly required?: boolean;
  /** The values to choose from. None is chosen unless `value` names it. */
  readonly options?: readonly string[];
  readonly value?: string;
  readonly kind?: "lines" | "number";
}

/** Each field's text without outer spaces, or `undefined` if nothing is left. */
export type Answers = Readonly<Record<string, string | undefined>>;

/** What an action is about, as the screen showed it. */
export interface Subject<Row> {
  readonly noun: string;
  readonly name: string;
  readonly row: Row;
  read(client: Client): Promise<Row | undefined>;
  /** The part of the row that the action's meaning depends on. */
  essenceOf(row: Row): unknown;
}

export interface ActionProps<Row> {
  readonly label: string;
  /** The button is shown only to callers with this operation's right. */
  readonly operation: string;
  readonly on: Subject<Row>;
  /** Whether the caller holds the item, for an operation that only its holder or an admin may use. */
  readonly isHolder?: boolean;
  /** What the operator should know before confirming. */
  readonly note?: string;
  readonly fields?: readonly Field[];
  /** Counts the rows that a bulk action would change. */
  count?(client: Client): Promise<number>;
  /** `row` has just been read, and has the essence that was on screen. A text that this returns is shown as the outcome. */
  run(client: Client, answers: Answers, row: Row): Promise<unknown>;
}

/** An action that was asked for, with the view that it belongs to. */
export type Action = ActionProps<unknown> & { readonly address: Address; readonly scope: Scope };

export const AskContext = createContext<(action: Action) => void>(() => {});

export function Act<Row>(props: ActionProps<Row>): JSX.Element | null {
  const { address } = useScene();
  const ask = useAsk(props);
  return ask ? (
    <button type="button" class="act" onClick={() => ask(props, address)}>
      {props.label}
    </button>
  ) : null;
}

/** Returns the function that opens an action's dialog, if the caller may use this operation here. */
export function useAsk({
  operation,
  isHolder,
}: Pick<ActionProps<unknown>, "operation" | "isHolder">):
  | (<Row>(action: ActionProps<Row>, address: Address) => void)
  | undefined {
  const { caller, isPast } = useScene();
  const ask = useContext(AskContext);
  const right = operations.find(({ name }) => name === operation)?.right ?? "admin";
  const holds = right !== "hold" || caller.role === "admin" || isHolder;
  if (isPast || !hasRight(caller.role, right) || !holds) return undefined;
  return (action, address) => ask({ ...action, address, scope: caller });
}

/** The subject of an action that adds something, or that finds its rows by a filter. */
export function untied(noun: string, name: string): Subject<null> {
  return { noun, name, row: null, read: async () => null, essenceOf: () => null };
}

export const reasonField: Field = { name: "reason", label: "Reason" };
export const payloadField: Field = { name: "payload", label: "Payload, as JSON" };

export function jsonOf(text: string | undefined): Json | undefined {
  try {
    return text === undefined ? undefined : JSON.parse(text);
  } catch {
    throw new Error('That is not JSON. Text needs its quotes, as in "paid".');
  }
}

export function numberOf(text: string | undefined, what: string): number | undefined {
  if (text === undefined) return undefined;
  if (/^\d+(\.\d{1,2})?$/.test(text)) return Number(text);
  throw new Error(`${what} must be a plain number, such as 1200.`);
}

/** Splits a list that was typed with commas. */
export function listOf(text = ""): string[] {
  return text
    .split(",")
    .map((one) => one.trim())
    .filter(Boolean);
}

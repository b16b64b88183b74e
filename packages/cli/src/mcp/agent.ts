// Who an MCP server serves, and what a tool is.

import type { Client } from "@foldwork/client";
import type { Item, Role } from "@foldwork/engine";
import type { z } from "zod";

/** What an agent has been told of others' notes. */
export interface Shown {
  /** By the token of each lease that it holds, the `seq` of the last note. */
  readonly seen: Map<number, number>;
  /** The last `finish` that was turned back. Its answer may have been lost, so a repeat gets it again. */
  turnedBack?: { readonly key: string; readonly answer: string };
}

export interface Agent {
  readonly name: string;
  readonly role: Role;
  readonly api: Pick<Client, "items" | "edges" | "mailboxes" | "attention" | "request">;
  readonly leaseMs: number;
  readonly shown: Shown;
  /** Told of each claim, if leases are renewed for the agent. */
  onClaim?(item: Item): void;
}

export interface Tool<Input = unknown> {
  readonly description: string;
  /** Beside `admin`. A tool without any only reads. */
  readonly roles?: readonly Role[];
  readonly input: z.ZodType<Input> & Pick<z.ZodObject, "shape">;
  run(agent: Agent, input: Input): Promise<string>;
}

export const tool = <Input>(declared: Tool<Input>): Tool<Input> => declared;

export const works = ({ role }: Agent): boolean => role === "work" || role === "admin";

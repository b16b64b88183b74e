// The types for the agent that an MCP server serves, and for the server's tools.

import type { Client } from "@foldwork/client";
import type { Item, Role } from "@foldwork/engine";
import type { z } from "zod";

/** Tracks which comments by others an agent has been shown. */
export interface Shown {
  /** The `seq` of the last comment seen, by the token of each lease that the agent holds. */
  readonly seen: Map<number, number>;
  /**
   * The last `finish` that was refused because of unread comments. Its reply may have been lost, so
   * a repeat with the same key gets the same reply.
   */
  refusedFinish?: { readonly key: string; readonly answer: string };
}

export interface Agent {
  readonly name: string;
  readonly role: Role;
  readonly api: Pick<Client, "items" | "edges" | "mailboxes" | "attention" | "request"> & {
    readonly workers: Omit<Client["workers"], "items">;
  };
  readonly leaseMs: number;
  readonly shown: Shown;
  /** Called after each claim. Set only if the server renews the agent's leases. */
  onClaim?(item: Item): void;
}

export interface Tool<Input = unknown> {
  readonly description: string;
  /** The roles that may use the tool, besides `admin`. A tool without `roles` is read-only. */
  readonly roles?: readonly Role[];
  readonly input: z.ZodType<Input> & Pick<z.ZodObject, "shape">;
  run(agent: Agent, input: Input): Promise<string>;
}

export const tool = <Input>(declared: Tool<Input>): Tool<Input> => declared;

export const works = ({ role }: Agent): boolean => role === "work" || role === "admin";

// Who an MCP server serves, and what a tool is.

import type { Client } from "@foldwork/client";
import type { Item, Role } from "@foldwork/engine";
import type { z } from "zod";

export interface Agent {
  readonly name: string;
  readonly role: Role;
  readonly api: Pick<Client, "items" | "edges" | "mailboxes" | "attention" | "request">;
  readonly leaseMs: number;
  /** By the token of each lease that it holds, the `seq` of the last note that it was shown. */
  readonly seen: Map<number, number>;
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

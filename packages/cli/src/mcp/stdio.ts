// `foldwork mcp`: one agent on standard input and output. Its leases are renewed while it lives.

import { once } from "node:events";
import { modulesOver } from "@foldwork/client/parts";
import { FoldworkError, type Role, type ScopedEngine } from "@foldwork/engine";
import { descriptionOf, internalsOf } from "@foldwork/engine/catalogue";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { interruption } from "../interruption.ts";
import { warn } from "../output.ts";
import type { Session } from "../session.ts";
import { leasesOf } from "../standing.ts";
import { messageOf } from "../text.ts";
import { type Agent, works } from "./agent.ts";
import { serverFor } from "./server.ts";

export interface McpFlags {
  readonly owner: string;
  readonly role?: Role;
  readonly lease: number;
}

export async function serveAgent({ backend, expose }: Session, flags: McpFlags): Promise<void> {
  const { lease: leaseMs } = flags;
  // No tool forces anything, so with the store at hand an agent gets them all.
  const caller =
    "local" in backend
      ? { name: flags.owner, role: "admin" as const }
      : await backend.remote.caller();
  const name = caller.name ?? "reader";
  const role = caller.role === "admin" ? (flags.role ?? "admin") : caller.role;
  const api = "local" in backend ? onStore(backend.local, name, expose) : backend.remote;

  /** By item, the token of each lease that this process took. */
  const taken = new Map<string, number>();
  const agent: Agent = {
    name,
    role,
    api,
    leaseMs,
    shown: { seen: new Map() },
    onClaim: ({ id, lease }) => lease && taken.set(id, lease.token),
  };
  function report(error: unknown): void {
    if (!(error instanceof FoldworkError && error.code === "lease_lost")) warn(messageOf(error));
  }
  /** All of the owner's, so that a server that was restarted keeps what the last one took. */
  async function renew(): Promise<void> {
    for (const { id, lease } of works(agent) ? await leasesOf(api, name) : [])
      if (lease?.expiresAt)
        await api.items.renew(id, { token: lease.token, leaseMs }).catch(report);
  }
  await renew().catch(report);
  const renewing = setInterval(() => renew().catch(report), leaseMs / 3);

  const server = serveStdio(() => serverFor(agent));
  await Promise.race([once(process.stdin, "end"), once(interruption(), "abort")]);
  clearInterval(renewing);
  await server.close();
  // Another process of this owner may be at work on the others, which run out if none is.
  const held = new Set((await leasesOf(api, name)).map(({ lease }) => lease?.token));
  for (const [id, token] of taken)
    if (held.has(token)) await api.items.release(id, { token }).catch(report);
}

/** What changes another's work is asked for as a worker, who may change only its own. */
function onStore(engine: ScopedEngine, name: string, expose: Session["expose"]): Agent["api"] {
  const admin = internalsOf(engine).as({ name, role: "admin" });
  const worker = internalsOf(engine).as({ name, role: "work" }, expose);
  return modulesOver((operation, ...rest) => {
    const { creatorMay, removesEdge } = descriptionOf(operation) ?? {};
    return (creatorMay || removesEdge ? worker : admin).call(operation, ...rest);
  });
}

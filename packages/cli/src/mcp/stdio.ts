// `foldwork mcp`: serves one agent on standard input and output. The agent's leases are renewed
// while this process runs.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { hostname } from "node:os";
import { modulesOver } from "@foldwork/client/parts";
import { FoldworkError, type Role, type ScopedEngine } from "@foldwork/engine";
import { descriptionOf, internalsOf } from "@foldwork/engine/catalogue";
import { announce } from "@foldwork/engine/tool";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { interruption } from "../interruption.ts";
import { warn } from "../output.ts";
import { leasesOf } from "../owner-state.ts";
import type { Session } from "../session.ts";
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
  // No tool forces anything, so an agent with direct access to the store gets every tool.
  const caller =
    "local" in backend
      ? { name: flags.owner, role: "admin" as const }
      : await backend.remote.caller();
  const name = caller.name ?? "reader";
  const { role = caller.role } = flags;
  if (role !== caller.role && role !== "read" && caller.role !== "admin")
    throw new FoldworkError("forbidden", `--role ${role}: the token has the role ${caller.role}`);
  const api = "local" in backend ? onStore(backend.local, name, expose) : backend.remote;

  /** The token of each lease that this process took, by item id. */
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
  /**
   * Renews all of the owner's leases, so that a restarted server keeps its predecessor's claims.
   */
  async function renew(): Promise<void> {
    for (const { id, lease } of works(agent) ? await leasesOf(api, name) : [])
      if (lease?.expiresAt)
        await api.items.renew(id, { token: lease.token, leaseMs }).catch(report);
  }
  await renew().catch(report);
  const renewing = setInterval(() => renew().catch(report), leaseMs / 3);

  const leave = announce(api.workers, randomUUID(), { kind: "mcp", owner: name, host: hostname() });
  const server = serveStdio(() => serverFor(agent));
  await Promise.race([once(process.stdin, "end"), once(interruption(), "abort")]);
  clearInterval(renewing);
  await Promise.all([server.close(), leave()]);
  // Release only the leases that this process took. Another process with the same owner may be
  // working on the others, and if none is, they expire.
  const held = new Set((await leasesOf(api, name)).map(({ lease }) => lease?.token));
  for (const [id, token] of taken)
    if (held.has(token)) await api.items.release(id, { token }).catch(report);
}

/**
 * The agent's API on a local store. Operations that could change someone else's work run with the
 * `work` role, which may change only its own.
 */
function onStore(engine: ScopedEngine, name: string, expose: Session["expose"]): Agent["api"] {
  const admin = internalsOf(engine).as({ name, role: "admin" });
  const worker = internalsOf(engine).as({ name, role: "work" }, expose);
  return modulesOver((operation, ...rest) => {
    const { creatorMay, removesEdge } = descriptionOf(operation) ?? {};
    return (creatorMay || removesEdge ? worker : admin).call(operation, ...rest);
  });
}

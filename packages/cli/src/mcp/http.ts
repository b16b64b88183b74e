// The `/mcp` endpoint of `foldwork serve`. Each tool goes through the same HTTP handler as any
// other caller, with the agent's token.

import { connect } from "@foldwork/client";
import { createMcpHandler } from "@modelcontextprotocol/server";
import { Hono } from "hono";
import { cors } from "hono/cors";
import type { Agent } from "./agent.ts";
import { serverFor } from "./server.ts";

/** Nothing renews an agent's leases over HTTP, so they are long. */
const leaseMs = 30 * 60_000;

export function mcpOver(
  handler: (request: Request) => Promise<Response>,
  origins: readonly string[] = [],
): (request: Request) => Promise<Response> {
  // `answer` below puts the agent in `authInfo.extra`.
  const mcp = createMcpHandler(({ authInfo }) => serverFor(authInfo?.extra?.agent as Agent), {
    maxSubscriptions: 0,
  });
  /** The comments shown to each agent. Kept here because each request gets a new MCP server. */
  const shownTo = new Map<string, Agent["shown"]>();
  const seenAt = new Map<string, number>();
  const answer = async (request: Request): Promise<Response> => {
    const { origin, searchParams } = new URL(request.url);
    const headers = { authorization: request.headers.get("authorization") ?? "" };
    const caller = await handler(new Request(`${origin}/caller?${searchParams}`, { headers }));
    if (!caller.ok) return caller;
    const { name, role, realm, namespace } = (await caller.json()) as {
      realm: string;
      namespace: string;
      name?: string;
      role: Agent["role"];
    };
    const token = headers.authorization.split(" ").at(-1) ?? "";
    const api = connect({ url: origin, token, realm, namespace, fetch: handler, retryMs: 3000 });
    const who = JSON.stringify([realm, namespace, name]);
    const shown = shownTo.get(who) ?? { seen: new Map() };
    if (name) shownTo.set(who, shown);
    // A session over HTTP has no end, so it is listed for as long as its agent makes calls.
    if (name && role !== "read" && Date.now() - (seenAt.get(who) ?? 0) > 15_000) {
      seenAt.set(who, Date.now());
      await api.workers.heartbeat("mcp", { kind: "mcp", owner: name }).catch(() => {});
    }
    const agent: Agent = { name: name ?? "reader", role, api, leaseMs, shown };
    return mcp.fetch(request, {
      authInfo: { token, clientId: agent.name, scopes: [role], extra: { agent } },
    });
  };
  // Without `allowHeaders`, a preflight is granted the headers that it asks for, which vary with
  // the protocol version.
  const allowed = {
    origin: [...origins],
    allowMethods: ["GET", "POST", "DELETE"],
    exposeHeaders: ["mcp-session-id", "www-authenticate"],
  };
  const app = new Hono().use(cors(allowed)).all("*", ({ req }) => answer(req.raw));
  return async (request) => app.fetch(request);
}

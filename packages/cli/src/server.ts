// The server of `foldwork serve`: the library's handler, behind a token and a check of the Host
// header.

import { hash, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { type AddressInfo, isIP, isIPv6 } from "node:net";
import { FoldworkError } from "@foldwork/engine";
import { internalsOf } from "@foldwork/engine/catalogue";
import { createHandler, type Grant } from "@foldwork/http";
import { getRequestListener } from "@hono/node-server";
import { driveSchedules } from "./driver.ts";
import { interruption } from "./interruption.ts";
import { linkToken } from "./link-token.ts";
import { warn } from "./output.ts";
import type { Session } from "./session.ts";
import { localOf } from "./session.ts";
import { messageOf } from "./text.ts";

export interface ServeFlags {
  readonly port: number;
  readonly host: string;
  readonly allowHost?: readonly string[];
  readonly cors?: readonly string[];
  readonly maxConnections: number;
  readonly exposeJob?: readonly string[];
  readonly exposeOutbox?: readonly string[];
  readonly exposeRun?: readonly string[];
  readonly exposeAttention?: boolean;
  readonly readOnly?: boolean;
  readonly newLink?: boolean;
  readonly exposeHandler?: readonly string[];
  readonly exposeProjection?: readonly string[];
  readonly realm?: string;
  readonly namespace?: string;
}

/**
 * Sockets per `maxConnections`. Calls and streams each have that limit, and each has a reserve of
 * the same size for realms that are using little.
 */
const socketsPerConnection = 4;
/**
 * Extra sockets, so that a client over the limit gets an error response and is not just dropped.
 */
const spareSockets = 100;

export async function serve(session: Session, flags: ServeFlags): Promise<void> {
  const { root, out, expose = {} } = session;
  const given = givenToken();
  const grant = grantOf(flags);
  const token =
    given ?? (await linkToken(internalsOf(root).storeId, grant, flags.newLink ?? false));
  const handler = createHandler({
    engine: root,
    async authorize({ headers }) {
      const [, secret = ""] = /^bearer +(\S+)$/i.exec(headers.get("authorization") ?? "") ?? [];
      if (isSame(secret, token)) return grant;
      const own = secret === "" ? undefined : narrowed(await root.tokens.verify(secret), grant);
      return own && flags.readOnly ? { ...own, role: "read" } : own;
    },
    expose: {
      ...expose,
      jobs: [...(expose.jobs ?? []), ...(flags.exposeJob ?? [])],
      outbox: [...(expose.outbox ?? []), ...(flags.exposeOutbox ?? [])],
      runs: [...(expose.runs ?? []), ...(flags.exposeRun ?? [])],
      attention: flags.exposeAttention ?? expose.attention,
      handlers: [...(expose.handlers ?? []), ...(flags.exposeHandler ?? [])],
      projections: [...(expose.projections ?? []), ...(flags.exposeProjection ?? [])],
    },
    origins: flags.cors,
    maxConnections: flags.maxConnections,
    onError: (error) => warn(messageOf(error)),
  });
  if (!flags.readOnly) internalsOf(root).retain();
  const names = ["localhost", flags.host, ...(flags.allowHost ?? [])].map((name) =>
    name.toLowerCase().replace(/:\d+$/, ""),
  );
  let mcp: Promise<typeof handler> | undefined;
  async function answer(request: Request): Promise<Response> {
    if (!isAllowedHost(request, names))
      return refuse("this server does not answer to that Host; start it with --allow-host");
    const { pathname, origin: own } = new URL(request.url);
    if (pathname !== "/mcp") return handler(request);
    const origin = request.headers.get("origin") ?? own;
    if (origin !== own && !flags.cors?.includes(origin))
      return refuse("this server does not answer to that Origin; start it with --cors");
    mcp ??= import("./mcp/http.ts").then(({ mcpOver }) => mcpOver(handler, flags.cors));
    return (await mcp)(request);
  }
  function errorHandler(error: unknown): Response {
    warn(messageOf(error));
    return new Response(null, { status: 500 });
  }
  const server = createServer(
    getRequestListener(answer, { overrideGlobalObjects: false, errorHandler }),
  );
  server.maxConnections = socketsPerConnection * flags.maxConnections + spareSockets;
  const stopped = once(interruption(), "abort");
  await once(server.listen(flags.port, flags.host), "listening").catch((error: Error) => {
    throw new FoldworkError("invalid_input", `${error.message}; choose another --port or --host`);
  });

  const { address, port } = server.address() as AddressInfo;
  const url = `http://${isIPv6(address) ? `[${address}]` : address}:${port}/`;
  if (!/^(127\.|::1$)/.test(address))
    warn("this is plain HTTP; put a proxy with TLS in front of it");
  await (given
    ? out.value({ url }, `Serving on ${url} with the token in FOLDWORK_TOKEN`)
    : out.value({ url, token }, `Serving on ${url}#token=${token}`, `Token: ${token}`));
  const { allRealms, allNamespaces } = grant;
  const driver = flags.readOnly
    ? undefined
    : await driveSchedules(localOf(session), { allRealms, allNamespaces });
  await stopped;
  server.close();
  server.closeAllConnections();
  await driver?.stop();
}

function givenToken(): string | undefined {
  const token = process.env.FOLDWORK_TOKEN?.trim();
  if (!token) return undefined;
  if (/^[!-~]+$/.test(token)) return token;
  throw new FoldworkError("invalid_input", "FOLDWORK_TOKEN must be ASCII without spaces");
}

/** Returns the grant of the server's own token, which `--realm` and `--namespace` narrow. */
function grantOf({ realm, namespace }: ServeFlags): Grant {
  if (namespace !== undefined) return { realm, namespace };
  return realm === undefined ? { allRealms: true } : { realm, allNamespaces: true };
}

/** Limits a stored token's grant to the scope that the server serves. */
function narrowed(own: Grant | undefined, served: Grant): Grant | undefined {
  if (!own || served.allRealms) return own;
  const { realm, namespace, allRealms, allNamespaces, ...rest } = own;
  if (!allRealms && realm !== (served.realm ?? "default")) return undefined;
  if (allRealms || allNamespaces) return { ...served, ...rest };
  return served.allNamespaces || served.namespace === namespace ? own : undefined;
}

function isSame(given: string, token: string): boolean {
  return timingSafeEqual(hash("sha256", given, "buffer"), hash("sha256", token, "buffer"));
}

/**
 * Checks the Host header against DNS rebinding. A web page can point its own domain at this
 * machine, but cannot do that with an IP address, so any address is allowed.
 */
function isAllowedHost({ headers }: Request, names: readonly string[]): boolean {
  const name = (headers.get("host") ?? "").toLowerCase().replace(/:\d+$/, "");
  return names.includes(name) || isIP(name.replace(/^\[(.*)\]$/, "$1")) !== 0;
}

function refuse(message: string): Response {
  return Response.json({ error: { code: "forbidden", message } }, { status: 403 });
}

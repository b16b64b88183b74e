// Serves a live page of acme's orders, and prints its link. The link's token reads only the board.
// Usage, in a clone: node examples/orders/live.js FILE|postgres://… [PORT], beside service.js
import { randomUUID } from "node:crypto";
import { fileURLToPath } from "node:url";
import { serve } from "@hono/node-server";
import { openEngine } from "foldwork";
import { createHandler } from "foldwork/http";
import { build } from "rolldown";
import { board } from "./board.js";

const [address = "shop.db", port = "7411"] = process.argv.slice(2);
const dialect = address.startsWith("postgres") ? "postgres" : "sqlite";
const { storeIn } = await import(`./${dialect}/database.js`);
const engine = await openEngine({ store: await storeIn(address), projections: [board] });

const handler = createHandler({
  engine,
  basePath: "/foldwork",
  authorize: ({ headers }) =>
    engine.tokens.verify(headers.get("authorization")?.slice("Bearer ".length) ?? ""),
});
const input = fileURLToPath(new URL("page.js", import.meta.url));
const { output } = await build({
  input,
  platform: "browser",
  write: false,
  output: { codeSplitting: false },
});
const files = {
  "/": [
    "text/html",
    '<!doctype html><title>Orders</title><input aria-label="Search"><ul></ul><p></p><script type="module" src="/page.js"></script>',
  ],
  "/page.js": ["text/javascript", output[0].code],
};

function fetch(request) {
  const [type, body] = files[new URL(request.url).pathname] ?? [];
  return body
    ? new Response(body, { headers: { "content-type": `${type}; charset=utf-8` } })
    : handler(request);
}

const { token } = await engine.tokens.add(`page-${randomUUID()}`, {
  role: "read",
  realm: "acme",
  projections: [board],
  expiresAt: new Date(Date.now() + 3_600_000),
});
serve({ fetch, hostname: "127.0.0.1", port: Number(port) }, (bound) =>
  console.log(`http://127.0.0.1:${bound.port}/#${token}`),
);

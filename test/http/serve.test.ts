import { expect, test } from "vitest";
import { serving } from "../support/http.ts";
import { cli } from "../support/processes.ts";
import { sqliteStore } from "../support/stores.ts";

async function store() {
  const site = await sqliteStore.site();
  const engine = await site.open();
  await engine.items.create({ id: "here", title: "Here" });
  await engine.scope({ realm: "acme" }).items.create({ id: "there", title: "There" });
  return site.address;
}

test("by default it is on loopback, wants the token that it prints, checks the Host and sends no CORS", async () => {
  const { said, url, get, outcome } = await serving(await store(), [], { token: "" });
  const { token } = said;
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
  expect(token).toMatch(/^[\w-]{32}$/);
  expect(await outcome("/items/there?realm=acme")).toBe("200");

  for (const authorization of [undefined, "Bearer", `Bearer ${token}x`, `Basic ${token}`]) {
    expect(await get(`/items?access_token=${token}`, { authorization })).toMatchObject({
      status: 401,
      headers: { "www-authenticate": "Bearer" },
      body: { error: { code: "unauthorized" } },
    });
  }
  for (const host of ["localhost", "LOCALHOST:80", "[::1]:7410"]) {
    expect(await outcome("/items", { host }), host).toBe("200");
  }
  for (const host of ["work.example", "localhost.example", "127.0.0.1.example:7410"]) {
    expect(await outcome("/items", { host }), host).toBe("403 forbidden");
  }
  for (const method of ["GET", "OPTIONS"]) {
    const { headers } = await get("/items", { origin: "https://app.example" }, method);
    expect(Object.keys(headers).filter((name) => name.startsWith("access-control"))).toEqual([]);
  }
});

test("its flags admit a name and an origin, narrow the token and cap connections", async () => {
  const flags = "--allow-host Work.example --cors https://App.example/ --realm acme";
  const { running, get, outcome, subscribe } = await serving(await store(), [
    ...flags.split(" "),
    "--max-connections=1",
  ]);
  expect(running.stdout).not.toContain("sesame");
  expect(await outcome("/items/there", { host: "work.example:8080" })).toBe("200");
  expect(await outcome("/items?namespace=other")).toBe("200");
  expect(await outcome("/items/here?realm=default")).toBe("403 forbidden");

  const origin = "https://app.example";
  expect(await get("/events", { origin, authorization: undefined }, "OPTIONS")).toMatchObject({
    status: 204,
    headers: {
      "access-control-allow-origin": origin,
      "access-control-allow-headers": expect.stringMatching(/authorization.*last-event-id/),
    },
  });
  const { headers } = await get("/items", { origin: "https://other.example" });
  expect(headers).not.toHaveProperty("access-control-allow-origin");
  const { response } = await subscribe("/events", { origin });
  expect(response.headers["access-control-allow-origin"]).toBe(origin);
  expect(await outcome("/events", { accept: "text/event-stream" })).toBe("503 busy");
  expect(await outcome("/items")).toBe("200");
});

test("Ctrl-C ends it quietly, with streams and a view of the past open", async () => {
  const { running, ok, stalled, subscribe } = await serving(await store(), ["--namespace=default"]);
  const stream = await subscribe("/events");
  await stalled("/events");
  await ok("/items?at=1");
  expect(await running.kill("SIGINT")).toBe(0);
  await stream.closed;
  expect(running.stderr).toBe("");
});

test("a taken port, an empty host and a bad origin are refused, with the flag to mend", async () => {
  const address = await store();
  const { port } = new URL((await serving(address)).url);
  const refusals = [
    [["--port", port], 1, /EADDRINUSE.*choose another --port/],
    [["--host", ""], 2, /--host/],
    [["--cors", "app.example"], 2, /--cors.*https:\/\/example\.com/],
    [["--max-connections", "0"], 2, /--max-connections/],
  ];
  await Promise.all(
    refusals.map(async ([flags, code, words]) => {
      // With the port taken, a check that fails to refuse cannot leave a server behind.
      const result = await cli(["serve", "--db", address, "--port", port, ...flags]);
      expect(result).toMatchObject({ code, stderr: expect.stringMatching(words) });
      expect(result.stderr).toMatch(/^foldwork: /);
    }),
  );
});

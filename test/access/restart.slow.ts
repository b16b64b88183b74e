import { connect } from "foldwork/client";
import { describe, expect, test } from "vitest";
import { serving } from "../support/http.ts";
import { range, record } from "../support/observe.ts";
import { collect, stores } from "../support/stores.ts";

describe.each(stores)("a server on $name", (store) => {
  test("that is killed among writes loses none and repeats none, and the feed resumes", async () => {
    const site = await store.site();
    const engine = await site.open({ clock: undefined });
    const { token } = await engine.tokens.add("agent:a", { role: "work" });
    let server = await serving(site.address);
    const client = connect({ url: server.url, token });
    const heard = record(client.feed({ types: ["item.created"] })).values;
    const writing = Promise.all(
      range(1, 8).map(async (writer) => {
        for (const at of range(1, 60)) await client.items.create({ title: `${writer}.${at}` });
      }),
    );
    for (const count of [50, 200]) {
      await expect.poll(async () => (await engine.items.counts()).open).toBeGreaterThan(count);
      await server.running.kill();
      server = await serving(site.address, ["--port", new URL(server.url).port]);
    }
    await writing;
    const created = await collect(engine.events({ types: ["item.created"] }));
    expect(created.length).toBe(480);
    expect(new Set(created.map(({ data }) => data.title)).size).toBe(480);
    await expect.poll(() => heard).toEqual(created);
  });
});

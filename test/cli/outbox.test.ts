import { expect, test } from "vitest";
import { commandOn } from "../support/cli.ts";
import { sqliteStore } from "../support/stores.ts";

test("dead letters are found, requeued, discarded and pruned", async () => {
  const site = await sqliteStore.site();
  const { outbox } = await site.open();
  const { json, text, run } = commandOn(site.address);
  const search = { target: { backend: "search", instance: "eu" }, orderingKey: "parser" };
  await outbox.enqueue({ key: "first", ...search });
  await outbox.enqueue({ key: "second", ...search, payload: { id: 7 } });
  await outbox.enqueue({ key: "letter", target: { backend: "mail" } });
  for (const { key, lease } of await outbox.claim({ owner: "host:1" })) {
    await outbox.fail(key, { token: lease.token, reason: "\u001b[31mred", final: true });
  }

  const [status, listed, shown, refused] = await Promise.all([
    text("outbox", "status"),
    text("outbox", "list", "--backend", "search"),
    text("outbox", "show", "second"),
    run(["outbox", "discard", "second"]),
  ]);
  expect(status).toMatch(/dead_letter +2\n.*Backlog:.*search\/eu +1 .*Dead.*\\u001b\[31mred\n/s);
  expect(listed).toMatch(/\nfirst +dead_letter .*\\u001b\[31mred\nsecond +pending \(held\) .*\n$/);
  expect(shown).toMatch(/payload +\{"id":7\}\n/);
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining("illegal_transition") });

  expect(await text("outbox", "requeue", "--backend", "mail")).toBe("Requeued 1 task.\n");
  expect(await text("outbox", "discard", "first", "--reason", "x")).toBe("first is discarded\n");
  expect(await text("outbox", "prune")).toBe("Pruned 1 task.\n");
  expect(await json("outbox", "status")).toEqual([
    {
      summary: await outbox.summary(),
      backlog: [expect.anything(), expect.anything()],
      deadLetters: [],
    },
  ]);
  const claimed = await outbox.claim({ owner: "host:1" });
  expect(claimed.map(({ key }) => key)).toEqual(["second", "letter"]);
});

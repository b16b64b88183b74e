// Keeps a full-text index, in a SQLite file of its own, in step with the items while writes to it fail.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import Database from "better-sqlite3";
import {
  defineSink,
  FinalError,
  ItemClosed,
  ItemCreated,
  ItemReopened,
  ItemUpdated,
  openEngine,
} from "foldwork";
import { sqlite } from "foldwork/sqlite";

const folder = mkdtempSync(join(tmpdir(), "foldwork-search-"));
const engine = await openEngine({ store: sqlite(join(folder, "work.db")) });
const index = new Database(join(folder, "search.db"));
index.exec("create virtual table live_items using fts5(id unindexed, title)");

// The ordering key keeps the writes for one item in order, however often each is tried.
const search = defineSink({
  name: "search",
  types: [ItemCreated, ItemUpdated, ItemClosed, ItemReopened],
  tasks: ({ data }) => ({
    target: { backend: "fts" },
    payload: data.id,
    orderingKey: data.id,
    retry: { initialMs: 5 },
  }),
});

// It writes the item as it is now, so a task that comes twice does no harm.
const write = index.transaction((id, item) => {
  index.prepare("delete from live_items where id = ?").run(id);
  if (!item || item.closedAt) return;
  index.prepare("insert into live_items values (?, ?)").run(id, item.title);
});

let readOnly = false;
const sink = engine.outbox.sink(search);
engine.workers.outbox({ owner: "indexer", backend: "fts", concurrency: 4 }, async (task) => {
  if (readOnly) throw new FinalError("the index is read-only");
  if (task.lease.attempt === 1) throw new Error("injected: failed before the write");
  write(task.payload, await engine.items.get(String(task.payload)));
  if (task.lease.attempt === 2) throw new Error("injected: failed after the write");
});

await engine.items.create({ id: "parser", title: "Write the parser" });
await engine.items.create({ id: "crash", title: "Mend the parser's crash" });
await engine.items.create({ id: "guide", title: "Write the guide" });
await engine.items.update("guide", { title: "Write the parser guide" });
await engine.items.close("crash");
await indexed();
console.log(`parser: ${find("parser")}`);

readOnly = true;
await engine.items.update("parser", { title: "Write the lexer" });
await engine.items.update("parser", { title: "Write the tokenizer" });
await assert.rejects(indexed(), { code: "conflict" });
const [dead] = (await engine.outbox.deadLetters()).rows;
const [behind] = (await engine.outbox.backlog()).rows;
assert(dead && behind);
console.log(`${dead.count} dead letter, ${behind.count} task behind it: ${dead.lastError}`);

readOnly = false;
await engine.outbox.requeue({ backend: "fts" });
await indexed();
console.log(`parser: ${find("parser")}`);
console.log(`tokenizer: ${find("tokenizer")}`);

const live = (await engine.items.list()).rows.map(({ id, title }) => [id, title]).sort();
assert.deepEqual(index.prepare("select * from live_items order by id").raw().all(), live);
console.log(`in step after ${(await engine.outbox.summary()).completed} tasks`);

await engine.close();
index.close();
rmSync(folder, { recursive: true });

/** Resolves when the index has every change made so far. */
async function indexed() {
  await sink.waitFor();
  const status = /** @type {const} */ (["pending", "in_progress", "failed", "dead_letter"]);
  const { rows } = await engine.outbox.list({ source: "search", status });
  await engine.outbox.settled(rows.map((task) => task.key));
}

/** @param {string} word */
function find(word) {
  const query = index.prepare("select id from live_items where live_items match ? order by id");
  return query.pluck().all(word).join(", ");
}

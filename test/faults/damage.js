// A store with a little of everything, and what each way of looking at a damaged copy of it notices.
import { readFileSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import Database from "better-sqlite3";
import { FoldworkError, openEngine } from "foldwork";
import { sqlite } from "foldwork/sqlite";
import { spend, spending } from "../support/spending.js";

const clock = () => Date.parse("2026-03-01T00:00:00Z");
const open = (path) =>
  openEngine({ store: sqlite(path, { create: false }), projections: [spend], clock });
const ids = ["alpha", "bravo", "charlie"];

/** Gives its bytes, the pages that hold anything, and the `truth` that a read should give. */
export async function makeStore(path) {
  const engine = await openEngine({ store: sqlite(path), projections: [spend], clock });
  for (const id of ids) await engine.items.create({ id, title: `Task ${id}`, labels: ["core"] });
  await engine.append(spending(60));
  await engine.items.close("charlie");
  const consumer = engine.consume({ name: "audit" }, () => {});
  await consumer.waitFor();
  await consumer.stop();
  const truth = await readAll(engine);
  await engine.close();
  const db = new Database(path);
  const pages = db
    .prepare("select name, pgoffset as start, pgoffset + pgsize as end from dbstat where ncell > 0")
    .all();
  db.close();
  return { truth, pages, bytes: readFileSync(path) };
}

export function flipped(bytes, at, bit = 0) {
  const copy = Buffer.from(bytes);
  copy[at] ^= 1 << bit;
  return copy;
}

async function readAll(engine) {
  const { items } = engine;
  const totals = engine.projection(spend);
  const read = [
    await items.list({ includeFinished: true }),
    await items.ready(),
    await items.counts(),
  ];
  for (const id of ids) read.push(await items.get(id), await items.history(id));
  read.push(await totals.list(), await totals.list({ index: "byCents" }));
  for await (const event of engine.events()) read.push(event);
  read.push((await engine.status()).consumers);
  return JSON.parse(JSON.stringify(read));
}

/** Any other error is thrown. */
const orCode = (promise) =>
  promise.catch((error) => {
    if (error instanceof FoldworkError) return error.code;
    throw error;
  });

/**
 * `read` is "right", "wrong" or an error's code, and `verify` is "ok", the first difference's kind
 * or a code. `rebuild` is "mends" if both are well after it.
 */
export async function examine(path, truth) {
  const engine = await orCode(open(path));
  if (typeof engine === "string") return { open: engine };
  const look = async () => ({
    read: await orCode(
      readAll(engine).then((all) => (isDeepStrictEqual(all, truth) ? "right" : "wrong")),
    ),
    verify: await orCode(engine.verify().then(({ differences }) => differences[0]?.kind ?? "ok")),
  });
  const isWell = ({ read, verify }) => read === "right" && verify === "ok";
  const rebuild = async () => {
    await engine.rebuild();
    return isWell(await look()) ? "mends" : "does not mend";
  };
  try {
    const found = await look();
    return isWell(found) ? found : { ...found, rebuild: await orCode(rebuild()) };
  } finally {
    await engine.close();
  }
}

/** As `examine`'s `rebuild`, for an export that is restored into a new store. */
export async function examineCopy(path, truth) {
  const engine = await open(path);
  const copy = await openEngine({ store: sqlite(":memory:"), projections: [spend], clock });
  const restore = async () => {
    await copy.restore(engine.export());
    return isDeepStrictEqual(await readAll(copy), truth) ? "mends" : "does not mend";
  };
  return orCode(restore()).finally(() => Promise.all([engine.close(), copy.close()]));
}

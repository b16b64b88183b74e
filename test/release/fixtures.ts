// What each release stored. A folder in fixtures/ never changes.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { expect } from "vitest";
import { root } from "../support/processes.ts";
import { collect } from "../support/stores.ts";
import { finaleAnswersOf, finishFinale } from "./finale.js";
import { finishSequel, sequelAnswersOf } from "./sequel.js";
import { answersOf } from "./story.js";

const folder = `${root}test/release/fixtures`;
export const releases = readdirSync(folder);
export const formatOf = { "0.1.0": 1, "0.2.0": 2, "0.3.0": 3 };
/** The releases whose stores must be migrated. */
export const olderReleases = releases.filter((release) => formatOf[release] < 3);

const read = (release, name) => readFileSync(`${folder}/${release}/${name}`);
export const linesOf = (release, name = "export.jsonl") =>
  String(read(release, name)).split(/(?<=\n)/);
const eventLines = (lines) => lines.filter((line) => line.startsWith('{"seq"'));
export const eventsOf = (release) => eventLines(linesOf(release)).map((line) => JSON.parse(line));

/** A site that holds the database of a release, which nothing has opened yet. */
export async function siteOf(store, release) {
  const site = await store.site();
  site.clock.set(eventsOf(release).at(-1).at);
  if (site.schema) {
    const dump = String(gunzipSync(read(release, "postgres.sql.gz")));
    await site.sql(dump.replaceAll("fixture_schema", site.schema));
  } else writeFileSync(site.address, gunzipSync(read(release, "sqlite.db.gz")));
  return site;
}

/** The store gives the release's answers and events, and its unfinished work goes on. */
export async function expectWhole(release, site, engine) {
  site.clock.set(eventsOf(release).at(-1).at);
  const answers = JSON.parse(read(release, "answers.json"));
  expect((await engine.status()).format).toBe(3);
  expect(await engine.verify()).toMatchObject({ differences: [], unchecked: [] });
  expect(await answersOf(engine)).toMatchObject(answers);
  expect(eventLines(await collect(engine.export()))).toEqual(eventLines(linesOf(release)));
  await engine.rebuild();
  expect(await answersOf(engine)).toMatchObject(answers);

  if (formatOf[release] >= 3) {
    expect(await finaleAnswersOf(engine)).toMatchObject(JSON.parse(read(release, "finale.json")));
  }
  if (release !== "0.1.0") {
    expect(await sequelAnswersOf(engine)).toMatchObject(JSON.parse(read(release, "sequel.json")));
    expect(
      (await engine.scope({ namespace: "sequel" }).transaction(() => "", { requestId: "large" }))
        .length,
    ).toBe(2 ** 20);
    expect(await finishSequel(engine)).toBe("shipped");
  }
  if (formatOf[release] >= 3) expect(await finishFinale(engine)).toEqual([1, "now"]);
  const { lease } = answers.snapshot.items.find(({ id }) => id === "build");
  await engine.items.close("build", { token: lease.token });
  expect(await engine.items.get("release")).toMatchObject({ status: "completed" });
  expect((await engine.verify()).differences).toEqual([]);
}

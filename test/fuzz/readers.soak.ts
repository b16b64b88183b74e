import { describe, onTestFinished, test } from "vitest";
import { programs, startCluster } from "../support/cluster.js";
import { skipped } from "../support/skip.ts";
import { expectBothWays, fuzzer, readerNames } from "./fuzz.ts";

const fuzz = await fuzzer();

async function fuzzLong(name, options) {
  const [result] = await fuzz([name], options);
  console.log(JSON.stringify(result));
  expectBothWays(result);
}

const lacksPrograms = !programs && skipped("fuzzing on PostgreSQL", "it is not installed");

describe.each(readerNames)("a spoilt input to %s works or is refused", (name) => {
  test("on SQLite", () => fuzzLong(name, { seed: 2, runs: 10_000 }));

  // On a server of its own, since it leaves many schemas.
  test.skipIf(lacksPrograms)("on PostgreSQL", async () => {
    const cluster = await startCluster({ fsync: "off" });
    onTestFinished(() => cluster.remove());
    await fuzzLong(name, { seed: 3, runs: 1000, address: `${cluster.url}?schema=fuzz` });
  });
});

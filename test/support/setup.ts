// Runs once, before all tests: finds or starts the PostgreSQL server that they share.
import { tmpdir } from "node:os";
import { join } from "node:path";
import { programs, startCluster } from "./cluster.js";
import { skipped } from "./skip.ts";

export default async function setup({ provide }) {
  // `serve` keeps its link's token there.
  process.env.XDG_STATE_HOME = join(tmpdir(), "foldwork-test-state");
  const given = process.env.FOLDWORK_TEST_POSTGRES_URL;
  if (given) return provide("postgresUrl", given);
  if (process.env.FOLDWORK_TEST_STORE === "sqlite") {
    skipped("every test on PostgreSQL", "FOLDWORK_TEST_STORE is sqlite");
    return;
  }
  if (!programs) {
    skipped(
      "every test on PostgreSQL",
      "it is not installed and no FOLDWORK_TEST_POSTGRES_URL is set",
    );
    return;
  }
  const cluster = await startCluster({ fsync: "off", max_connections: 400 });
  provide("postgresUrl", cluster.url);
  return cluster.remove;
}

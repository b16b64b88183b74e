import { append } from "./cases/append.js";
import { backlog } from "./cases/backlog.js";
import { claimsFinished, claimsPaused } from "./cases/claims.js";
import { importing, startUp } from "./cases/cli.js";
import { consoleUnderLoad } from "./cases/console.js";
import { disk, eventLoop } from "./cases/costs.js";
import { catchUp, consumer } from "./cases/feeds.js";
import { growth } from "./cases/growth.js";
import { health } from "./cases/health.js";
import { idle } from "./cases/idle.js";
import { items, requestIds } from "./cases/items.js";
import { latency } from "./cases/latency.js";
import { claimsLimited } from "./cases/limits.js";
import { postgresAppend, postgresItems, postgresSchemas } from "./cases/postgres.js";
import { jobNames, postgresProcesses, postgresQueue, queue } from "./cases/queue.js";
import { importEvents, remoteWatches, search, where } from "./cases/read-models.js";
import { longLogs, rebuild } from "./cases/rebuild.js";
import { rehearsal, rehearsalOfWorkflows } from "./cases/rehearsal.js";
import { remoteCycle, waitingClaimers } from "./cases/remote.js";
import { retention, retentionGraph } from "./cases/retention.js";
import { runsChain, runsFanOut, runsWide } from "./cases/runs.js";
import { postgresRuns, postgresSteps, sleepers } from "./cases/steps.js";

/** A `long` case runs only when it is named, or with --all. */
export const cases = {
  "append-1": append(1, 6000, { raw: 0.6 }),
  "append-64": append(64, 64_000, { raw: 0.6 }),
  items,
  "request-ids": requestIds,
  queue,
  "job-names": jobNames,
  idle,
  "catch-up": catchUp,
  consumer,
  rebuild,
  latency,
  "postgres-append-1": postgresAppend(1, 2000, 1.1),
  "postgres-append-64": postgresAppend(64, 32_000, 3),
  "postgres-items-1": postgresItems(1, 400, 0.85),
  "postgres-items-64": postgresItems(64, 4500, 1.5),
  "postgres-queue": postgresQueue(),
  "postgres-processes": postgresProcesses,
  "postgres-delayed-items": postgresItems(1, 120, 0.85, 2),
  "postgres-delayed-queue": postgresQueue(2, ["items", "jobs"]),
  "postgres-schemas": postgresSchemas,
  "postgres-runs": postgresRuns,
  "postgres-steps-1": postgresSteps(1, 150, 0.75),
  "postgres-steps-64": postgresSteps(64, 900, 2.2),
  "remote-1": remoteCycle(1, 300),
  "remote-64": remoteCycle(64, 1500, 0.4),
  disk,
  "event-loop": eventLoop,
  "start-up": startUp,
  growth,
  import: importing,
  "long-logs": longLogs,
  rehearsal,
  "rehearsal-workflows": rehearsalOfWorkflows,
  health,
  search,
  where,
  "remote-watches": remoteWatches,
  "import-events": importEvents,
  "claims-finished": claimsFinished,
  "claims-paused": claimsPaused,
  "claims-limited": claimsLimited,
  sleepers,
  "waiting-claimers": waitingClaimers,
  backlog,
  retention,
  "retention-graph": retentionGraph,
  console: consoleUnderLoad,
  "runs-chain": runsChain,
  "runs-wide": runsWide,
  "runs-fan-out": runsFanOut,
};

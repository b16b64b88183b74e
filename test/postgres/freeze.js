// Stops its own process inside a transaction. Once woken, it prints how that ended and appends again.
import { writeSync } from "node:fs";
import { openEngine } from "foldwork";
import { postgres } from "foldwork/postgres";
import { spent } from "../support/spending.js";

const print = (value) => writeSync(1, `${JSON.stringify(value)}\n`);
const engine = await openEngine({ store: postgres(process.argv[2], { idleTimeoutMs: 1000 }) });
const freeze = async (tx) => {
  await tx.append(spent("frozen"));
  print("holding");
  process.kill(process.pid, "SIGSTOP");
};
await engine.transaction(freeze, { timeoutMs: 60_000 }).then(
  () => print("committed"),
  () => print("refused"),
);
await engine.append(spent("awake"));
await engine.close();

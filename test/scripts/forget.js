// Usage: forget.js ADDRESS compact|redact|erase|policy WRITES ARCHIVE [NOW_MS]
// Forgets, and is killed in so many writes: just before that commit, or with a half just after.
import { openEngine } from "foldwork";
import { forget } from "../forget/load.js";
import { intercepted } from "../support/intercept.js";
import { storeAt } from "../support/store-at.js";

const [address, kind, writes, archive, nowMs] = process.argv.slice(2);
let left = Number(writes) * 2;
const pass = () => --left === 1 && process.kill(process.pid, "SIGKILL");
const store = intercepted(storeAt(address), (connection) => ({
  write: (use) => connection.write((transaction) => use(transaction).finally(pass)).finally(pass),
}));
const engine = await openEngine({
  store,
  clock: nowMs && (() => Number(nowMs)),
  ...forget.definitions,
});
await forget[kind](engine, archive).catch(({ code }) => console.log(JSON.stringify(code)));
await engine.close();

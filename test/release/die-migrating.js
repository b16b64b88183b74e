// Usage: node die-migrating.js ADDRESS N. Opens a store, and is killed as it sends its Nth statement.
import Database from "better-sqlite3";
import { openEngine } from "foldwork";
import pg from "pg";
import { storeAt } from "../support/store-at.js";

const [address, at] = process.argv.slice(2);
let left = Number(at);

function countDown(target, method) {
  const own = target[method];
  target[method] = function (...parts) {
    if (--left === 0) process.kill(process.pid, "SIGKILL");
    return own.apply(this, parts);
  };
}

countDown(pg.Client.prototype, "query");
countDown(Database.prototype, "exec");
countDown(Database.prototype, "prepare");
await (await openEngine({ store: storeAt(address) })).close();

// Catches up or rebuilds, and is killed just before the NTH call of one of the store's METHODs.
import { openEngine } from "foldwork";
import { beforeWrite } from "../support/intercept.js";
import { addCents, spendWith } from "../support/spending.js";
import { storeAt } from "../support/store-at.js";

const [address, work, method, nth] = process.argv.slice(2);
let calls = 0;
const store = beforeWrite(storeAt(address), method, () => {
  if (++calls === Number(nth)) process.kill(process.pid, "SIGKILL");
});
// Its first event outlasts a slice, so that the work takes more than one transaction.
const spend = spendWith({
  reduce(row, event) {
    if (event.seq === 1) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 120);
    addCents(row, event);
  },
});
const engine = await openEngine({ store, projections: [spend] });
await (work === "rebuild" ? engine.rebuild(["spend"]) : engine.projection(spend).count());
await engine.close();

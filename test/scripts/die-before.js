// Catches up or rebuilds, and is killed just before the NTH call of one of the store's METHODs.
import { openEngine } from "foldwork";
import { beforeWrite } from "../support/intercept.js";
import { addCentsSlowly, spendWith } from "../support/spending.js";
import { storeAt } from "../support/store-at.js";

const [address, work, method, nth] = process.argv.slice(2);
let calls = 0;
const store = beforeWrite(storeAt(address), method, () => {
  if (++calls === Number(nth)) process.kill(process.pid, "SIGKILL");
});
const spend = spendWith({ reduce: addCentsSlowly });
const engine = await openEngine({ store, projections: [spend] });
await (work === "rebuild" ? engine.rebuild(["spend"]) : engine.projection(spend).count());
await engine.close();

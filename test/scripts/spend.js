// Appends COUNT events, one transaction each. With "inline" it also knows the projection.
import { openEngine } from "foldwork";
import { spend, spending } from "../support/spending.js";
import { storeAt } from "../support/store-at.js";

const [address, count, mode] = process.argv.slice(2);
const projections = mode === "inline" ? [spend] : [];
const engine = await openEngine({ store: storeAt(address), projections });
for (const event of spending(Number(count))) await engine.append(event);
await engine.close();

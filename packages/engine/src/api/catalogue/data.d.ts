// `scripts/catalogue.js` builds data.js from describe.ts.
import type { OperationDescription } from "./description.ts";

export const operations: readonly OperationDescription[];

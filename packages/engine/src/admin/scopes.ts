import { field } from "@foldwork/events";
import { pageOf } from "@foldwork/machines";
import { scopeShape, titled } from "@foldwork/projections";
import { z } from "zod";
import { matcher } from "../log/filter.ts";
import { storeFilter } from "../read/filter.ts";
import { engineOperation } from "../write/host.ts";

export const scopeOperations = {
  list: engineOperation({
    name: "scopes.list",
    kind: "query",
    right: "read",
    summary: "List the realms and namespaces that have events",
    input: z.strictObject(field.reach),
    output: pageOf(titled("Scope", scopeShape)),
    cli: { words: "scopes", examples: ["--all-realms"] },
    async run({ runtime, access }, input) {
      const isWithin = matcher(storeFilter(access, input));
      return {
        rows: (await runtime.scopes.all()).filter((scope) =>
          isWithin({ ...scope, stream: "", type: "" }),
        ),
      };
    },
  }),
};

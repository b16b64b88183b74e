import { field } from "@foldwork/events";
import { requestSchema, requests } from "@foldwork/projections";
import { z } from "zod";
import { first } from "../../kernel/due.ts";
import { query } from "../../kernel/operation.ts";
import { loadRequest } from "./results.ts";

export const get = query({
  name: "requests.get",
  subject: "request",
  summary: "Show what was recorded under a request id",
  args: ["id"],
  input: z.strictObject({ id: field.id }),
  output: requestSchema.optional(),
  reads: ({ id }) => [[requests, id]],
  async run(rows, { id }) {
    const request = await loadRequest(rows, id);
    if (!request || rows.root) return request;
    const { realm } = rows.scope;
    const recorded = rows.source.stream(rows.scope, `request/${id}`, request.seq - 1, { realm });
    const isOwn = (await rows.get(requests, id)) === undefined || (await first(recorded));
    return isOwn ? request : undefined;
  },
});

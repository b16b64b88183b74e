import * as commands from "./commands.ts";
import * as queries from "./queries.ts";
import * as queue from "./queue.ts";

/** The operations of `runs`, by method name. */
export const runOperations = {
  attempt: queries.attempt,
  attempts: queries.attempts,
  cancel: commands.cancel,
  claim: queue.claim,
  claimNext: queue.claimNext,
  edit: commands.edit,
  get: queries.get,
  history: queries.history,
  list: queries.list,
  members: queries.members,
  observe: commands.observe,
  output: queries.output,
  pause: commands.pause,
  prepare: queue.prepare,
  recordReceipt: commands.recordReceipt,
  release: queue.release,
  renew: queue.renew,
  repair: commands.repair,
  resume: commands.resume,
  start: commands.start,
  step: queries.step,
  steps: queries.steps,
  summary: queries.summary,
  unsettled: queries.unsettled,
};

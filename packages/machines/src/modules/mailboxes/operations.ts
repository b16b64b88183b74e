import * as commands from "./commands.ts";
import * as queries from "./queries.ts";
import * as queue from "./queue.ts";

/** The operations of `mailboxes`, by method name. */
export const mailboxOperations = {
  bind: queue.bind,
  claim: queue.claim,
  claimNext: queue.claimNext,
  clear: commands.clear,
  complete: queue.complete,
  fail: queue.fail,
  get: queries.get,
  list: queries.list,
  release: queue.release,
  remove: commands.remove,
  renew: queue.renew,
  requeue: commands.requeue,
  signal: commands.signal,
  signals: queries.signals,
};

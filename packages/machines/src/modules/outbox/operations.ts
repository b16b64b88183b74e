import * as commands from "./commands.ts";
import * as queries from "./queries.ts";
import * as queue from "./queue.ts";

/** The operations of `outbox`, by method name. */
export const outboxOperations = {
  backlog: queries.backlog,
  claim: queue.claim,
  complete: queue.complete,
  deadLetters: queries.deadLetters,
  discard: commands.discard,
  enqueue: commands.enqueue,
  enqueueIfAbsent: commands.enqueueIfAbsent,
  fail: queue.fail,
  get: queries.get,
  list: queries.list,
  prune: commands.prune,
  release: queue.release,
  renew: queue.renew,
  requeue: commands.requeue,
  summary: queries.summary,
  unfinished: queries.unfinished,
};

import * as commands from "./commands.ts";
import * as queries from "./queries.ts";
import * as queue from "./queue.ts";

/** The operations of `schedules`, by method name. */
export const scheduleOperations = {
  accept: queue.accept,
  claim: queue.claim,
  complete: queue.complete,
  create: commands.create,
  delete: commands.delete,
  dispatch: queue.dispatch,
  fail: queue.fail,
  get: queries.get,
  list: queries.list,
  nextActionAt: queries.nextActionAt,
  occurrences: queries.occurrences,
  pause: commands.pause,
  preview: queries.preview,
  receipts: queries.receipts,
  release: queue.release,
  renew: queue.renew,
  resume: commands.resume,
  rewind: commands.rewind,
  tick: queue.tick,
  trigger: commands.trigger,
  update: commands.update,
  upsert: commands.upsert,
};

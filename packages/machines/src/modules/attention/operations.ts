import * as act from "./act.ts";
import * as commands from "./commands.ts";
import * as queries from "./queries.ts";

/** The operations of `attention`, by method name. */
export const attentionOperations = {
  bind: commands.bind,
  context: queries.context,
  createGoal: commands.createGoal,
  get: queries.get,
  list: queries.list,
  pause: commands.pause,
  prune: commands.prune,
  reassign: commands.reassign,
  resume: commands.resume,
  stop: commands.stop,
  tick: commands.tick,
};

/** The operations of the handle that `attention.act` returns. */
export const actOperations = {
  addEvidence: act.addEvidence,
  block: act.block,
  close: act.close,
  context: act.context,
  createChild: act.createChild,
  escalate: act.escalate,
  finish: act.finish,
  link: act.link,
  reassign: act.reassign,
  release: act.release,
  renew: act.renew,
  requestClosure: act.requestClosure,
  update: act.update,
};

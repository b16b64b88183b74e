import * as commands from "./commands.ts";
import * as queries from "./queries.ts";

/** The operations of `limits`, by method name. */
export const limitOperations = {
  list: queries.list,
  remove: commands.remove,
  set: commands.set,
};

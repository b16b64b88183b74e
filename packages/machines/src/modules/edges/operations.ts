import * as commands from "./commands.ts";
import * as queries from "./queries.ts";

/** The operations of `edges`, by method name. */
export const edgeOperations = {
  link: commands.link,
  list: queries.list,
  unlink: commands.unlink,
};

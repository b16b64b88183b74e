import type { EdgeKind, Link } from "@foldwork/events";
import type { Edge, Page, PageOptions, ReachOptions } from "@foldwork/projections";
import type { CommandOptions } from "../../kernel/command-context.ts";

/** Which edges to list. */
export interface EdgeFilter extends PageOptions, ReachOptions {
  readonly from?: string;
  readonly to?: string;
  readonly kind?: EdgeKind;
}

/** The queries on edges. */
export interface EdgeQueries {
  /**
   * Lists edges, sorted by `from`, kind and `to`. With only `to` given, by kind and then `from`.
   */
  list(filter?: EdgeFilter): Promise<Page<Edge>>;
}

/** The edges of the work graph. */
export interface Edges extends EdgeQueries {
  /** Links two items. An edge that would deadlock is refused with `cycle`. */
  link(edge: Link & CommandOptions, options?: CommandOptions): Promise<Edge>;
  /** Removes an edge, and returns it. */
  unlink(edge: Link & CommandOptions, options?: CommandOptions): Promise<Edge>;
}

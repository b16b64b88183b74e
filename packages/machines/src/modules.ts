import type { Runner } from "./built-in.ts";
import { type Edges, edgesApi } from "./edges/api.ts";
import { type Items, itemsApi } from "./items/api.ts";
import { createView, type View } from "./view.ts";

/** Every built-in module's commands and queries. */
export interface Modules extends View {
  readonly items: Items;
  readonly edges: Edges;
}

export function createModules(runner: Runner): Modules {
  const { projection, request } = createView(runner.query);
  return { projection, request, items: itemsApi(runner), edges: edgesApi(runner) };
}

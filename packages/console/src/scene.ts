import type { View } from "@foldwork/engine";
import { createContext, type JSX } from "preact";
import { useContext } from "preact/hooks";
import type { Address } from "./address.ts";
import type { Caller, Moment, Server } from "./server.ts";

/** What is being shown: the address, the position in the log, and who is viewing. */
export interface ViewState extends Moment {
  readonly address: Address;
  readonly isPast: boolean;
  readonly caller: Caller;
}

export interface PageContext extends Omit<ViewState, keyof Moment> {
  /** The engine's queries, as of the log position being shown. */
  readonly view: View;
  readonly server: Server;
}

/**
 * Renders a page. A page reads all of its data before any is shown, so it never mixes old content
 * with new.
 */
export type Page = (context: PageContext) => Promise<JSX.Element>;

export const SceneContext = createContext<ViewState | undefined>(undefined);

export function useScene(): ViewState {
  const scene = useContext(SceneContext);
  if (!scene) throw new Error("this part belongs inside a page");
  return scene;
}

/** The number of rows on one page of a list. */
export const pageSize = 50;

/** Returns the paging options for the named list in the detail panel. */
export function paged(address: Address, name: string): { limit: number; after?: string } {
  return { limit: pageSize, after: address[`after.${name}`] };
}

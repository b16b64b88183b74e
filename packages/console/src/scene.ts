// What a page is given, and what its parts can ask for.
import type { Client } from "@foldwork/client";
import type { View } from "@foldwork/engine";
import { createContext, type JSX } from "preact";
import { useContext } from "preact/hooks";
import type { Address } from "./address.ts";
import type { Moment, Server, Standing } from "./server.ts";

export interface Scene extends Moment {
  readonly address: Address;
  readonly isPast: boolean;
  readonly caller: Awaited<ReturnType<Client["caller"]>>;
}

export interface Visit extends Scene {
  /** The queries, at the scene's moment. */
  readonly view: View;
  readonly server: Server;
  readonly status: Standing;
}

/** A page reads all that it shows before any of it is shown, so it is never partly of another moment. */
export type Page = (visit: Visit) => Promise<JSX.Element>;

export const SceneContext = createContext<Scene | undefined>(undefined);

export function useScene(): Scene {
  const scene = useContext(SceneContext);
  if (!scene) throw new Error("this part belongs inside a page");
  return scene;
}

/** The rows of one list. */
export const pageSize = 50;

/** What to ask for a list in a panel. */
export function paged(address: Address, name: string): { limit: number; after?: string } {
  return { limit: pageSize, after: address[`after.${name}`] };
}

import type { Address } from "./address.ts";
import { isSameScope, serverOf } from "./server.ts";

/** Gives an address without a scope the first namespace that has events, if the token is for a realm and its own namespace has none. */
export async function landingOf(address: Address): Promise<Address> {
  if (address.realm || address.namespace) return address;
  const server = serverOf(address, AbortSignal.timeout(4000));
  try {
    const caller = await server.client.caller();
    const scopes = caller.sees === "realm" ? await server.scopes(caller) : [];
    return scopes.some((scope) => isSameScope(scope, caller))
      ? address
      : { ...scopes[0], ...address };
  } catch {
    // The shell meets the same error, and shows it.
    return address;
  }
}

// The command, the HTTP handler and the console need more of an engine or a client than users do.
// Those internal methods are kept under the symbol `internals`, and are on no public type.

export const internals = Symbol.for("foldwork.internals");

/** Calls an operation by its name, for callers that have only text. */
export type CallByName = (name: string, input: unknown, options?: object) => Promise<unknown>;

/** The `CallByName` of an engine, a view of the past or a client. */
export function callerOf(handle: object): CallByName {
  const { call }: { call: CallByName } = Reflect.get(handle, internals);
  return call;
}

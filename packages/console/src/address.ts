// An address is a view's query string, so every view has a URL wherever the handler is mounted.
// `after` is the cursor of the page's list, and `after.NAME` is the cursor of a list in the detail
// panel.

export type Address = Readonly<Record<string, string | undefined>>;

export function hrefOf(address: Address): string {
  const given = Object.entries(address).flatMap(([name, value]) => (value ? [[name, value]] : []));
  return `${location.pathname}${given.length > 0 ? "?" : ""}${new URLSearchParams(given)}`;
}

export function isSameAddress(one: Address, other: Address): boolean {
  return Object.keys({ ...one, ...other }).every(
    (name) => (one[name] || "") === (other[name] || ""),
  );
}

/** Returns the address of another page, with the same scope and the same position in the log. */
export function opened({ realm, namespace, at }: Address, place: Address): Address {
  return { realm, namespace, ...place, at };
}

/** Returns the address with these changes applied, and without the cursors that they invalidate. */
export function changed(address: Address, changes: Address): Address {
  const isFiltered = Object.keys(changes).some((name) => !/^(after|id$|at$)/.test(name));
  const isOutdated = (name: string): boolean =>
    name === "after" ? isFiltered : name.startsWith("after.") && "id" in changes;
  const kept = Object.entries(address).filter(([name]) => !isOutdated(name));
  return { ...Object.fromEntries(kept), ...changes };
}

/** Returns `given` if it is one of `values`, and otherwise `undefined`. */
export function oneOf<const Value extends string>(
  values: readonly Value[],
  given: string | undefined,
): Value | undefined {
  return values.find((value) => value === given);
}

// A view is its query string, so every view has an address wherever the handler is mounted.
// `after` is the cursor of the page's list, and `after.NAME` that of a list in its panel.

export type Address = Readonly<Record<string, string | undefined>>;

export function hrefOf(address: Address): string {
  const given = Object.entries(address).flatMap(([name, value]) => (value ? [[name, value]] : []));
  return `${location.pathname}${given.length > 0 ? "?" : ""}${new URLSearchParams(given)}`;
}

/** Another page, in the same scope and at the same moment. */
export function opened({ realm, namespace, at }: Address, place: Address): Address {
  return { realm, namespace, ...place, at };
}

/** The same page with these changes, and without the cursors that they outdate. */
export function changed(address: Address, changes: Address): Address {
  const isFiltered = Object.keys(changes).some((name) => !/^(after|id$|at$)/.test(name));
  const isOutdated = (name: string): boolean =>
    name === "after" ? isFiltered : name.startsWith("after.") && "id" in changes;
  const kept = Object.entries(address).filter(([name]) => !isOutdated(name));
  return { ...Object.fromEntries(kept), ...changes };
}

/** The value of a parameter, if it is one of these. */
export function oneOf<const Value extends string>(
  values: readonly Value[],
  given: string | undefined,
): Value | undefined {
  return values.find((value) => value === given);
}

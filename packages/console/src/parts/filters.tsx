import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { useLocation } from "preact-iso/router";
import { type Address, changed, hrefOf } from "../address.ts";
import { useKeys } from "../keys.ts";
import { useScene } from "../scene.ts";
import { count, wordsOf } from "../words.ts";
import { Link } from "./links.tsx";

interface ChipProps {
  readonly name: string;
  readonly chosen: string;
  /** The values to offer, each with its number of matches if that is known. */
  readonly values: Readonly<Record<string, number | undefined>>;
}

/**
 * A row of links that choose one value for a URL parameter. A value with no matches is hidden
 * unless it is the chosen one.
 */
export function Chips({ name, chosen, values }: ChipProps): JSX.Element {
  const offered = Object.entries(values).filter(([value, size]) => size !== 0 || value === chosen);
  return (
    <div class="chips">
      {offered.map(([value, size]) => (
        <Link
          key={value}
          class={`chip ${value}`}
          to={{ [name]: value }}
          isCurrent={value === chosen}
        >
          {wordsOf(value)} {size !== undefined && <b>{count(size)}</b>}
        </Link>
      ))}
    </div>
  );
}

interface SearchProps {
  /** The label of each field, keyed by the URL parameter that the field sets. */
  readonly fields: Readonly<Record<string, string>>;
  /**
   * Returns further changes to the address on submit, which may depend on a request to the server.
   */
  refine?(given: Address): Promise<Address>;
}

/** What the page's filter fields hold, whether or not it has been applied. */
export function typedFilters(): Address {
  const inputs = document.querySelectorAll<HTMLInputElement>(".search input");
  return Object.fromEntries(
    [...inputs].map(({ name, value }) => [name, value.trim() || undefined]),
  );
}

export function Search({ fields, refine }: SearchProps): JSX.Element {
  const { address } = useScene();
  const { route } = useLocation();
  const form = useRef<HTMLFormElement>(null);
  useKeys({ "/": () => form.current?.querySelector("input")?.select() });
  const submit = async (event: SubmitEvent): Promise<void> => {
    event.preventDefault();
    const given = typedFilters();
    // Ignore a failure here, since the next page reports an unreachable server.
    const more = await refine?.(given).catch(() => ({}));
    route(hrefOf(changed(address, { ...given, ...more })));
  };
  const names = Object.keys(fields);
  // The fields follow the address, but a refresh leaves what is being typed alone.
  useLayoutEffect(
    () => {
      for (const input of form.current?.querySelectorAll("input") ?? [])
        input.value = address[input.name] ?? "";
    },
    names.map((name) => address[name]),
  );
  return (
    <form class="search" ref={form} onSubmit={submit}>
      {Object.entries(fields).map(([name, label]) => (
        <label key={name}>
          <small>{label}</small>
          <input type="search" name={name} />
        </label>
      ))}
      <button type="submit">Filter</button>
      {names.some((name) => address[name]) && (
        <Link to={Object.fromEntries(names.map((name) => [name, undefined]))}>Clear</Link>
      )}
    </form>
  );
}

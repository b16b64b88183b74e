// The menu of realms and namespaces. Listing them reads the log, so they load when the menu opens.

import type { Scope } from "@foldwork/engine";
import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { type Address, hrefOf } from "./address.ts";
import { abortable, useFollowed } from "./follow.ts";
import { type Caller, isSameScope, type Server, type Status, serverOf } from "./server.ts";
import { count, counted } from "./words.ts";

interface Props {
  readonly address: Address;
  readonly caller: Caller;
}

const maxListed = 100;

export function ScopeMenu(props: Props): JSX.Element {
  const { realm, namespace } = props.caller;
  const menu = useRef<HTMLDetailsElement>(null);
  const [isOpen, setOpen] = useState(false);
  useLayoutEffect(() => {
    const press = (event: KeyboardEvent): void => {
      if (event.key !== "Escape" || !menu.current?.open) return;
      event.preventDefault();
      menu.current.open = false;
      menu.current.querySelector("summary")?.focus();
    };
    const click = ({ target }: MouseEvent): void => {
      if (
        menu.current &&
        target instanceof Element &&
        (target.closest("a") || !menu.current.contains(target))
      )
        menu.current.open = false;
    };
    const life = new AbortController();
    addEventListener("keydown", press, { capture: true, signal: life.signal });
    addEventListener("click", click, { signal: life.signal });
    return () => life.abort();
  }, []);
  return (
    <details
      class="scope menu"
      ref={menu}
      onToggle={({ currentTarget }) => setOpen(currentTarget.open)}
    >
      <summary>
        {realm} / {namespace}
      </summary>
      {isOpen && <Scopes {...props} />}
    </details>
  );
}

function Scopes({ address, caller }: Props): JSX.Element {
  const [sought, seek] = useState("");
  const field = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => field.current?.focus(), []);
  const load = (server: Server): Promise<[Scope[], Status]> =>
    Promise.all([server.scopes(caller), server.client.status()]);
  const { value, error } = useFollowed(
    () => abortable((signal) => load(serverOf(address, signal))),
    "",
  );
  const [scopes = [], status] = value ?? [];
  const found = scopes
    .map((scope) => ({
      ...scope,
      name: `${scope.realm} / ${scope.namespace}`,
      problems: status?.problems.filter((one) => isSameScope(one, scope)).length ?? 0,
    }))
    .filter(({ name }) =>
      name
        .toLowerCase()
        .replace(" / ", "/")
        .includes(
          sought
            .trim()
            .toLowerCase()
            .replace(/ *\/ */, "/"),
        ),
    )
    .sort((a, b) => Math.sign(b.problems) - Math.sign(a.problems));
  return (
    <div>
      <input
        type="search"
        aria-label="Find a scope"
        placeholder="Find a scope"
        ref={field}
        onInput={({ currentTarget }) => seek(currentTarget.value)}
      />
      <ul>
        {found.slice(0, maxListed).map(({ realm, namespace, name, problems }) => (
          <li key={name}>
            <a href={hrefOf({ realm, namespace, page: address.page, at: address.at })}>{name}</a>
            {problems > 0 && <span class="badge failed">{counted(problems, "problem")}</span>}
          </li>
        ))}
      </ul>
      {found.length > maxListed && (
        <p class="none">Type to find the other {count(found.length - maxListed)}.</p>
      )}
      {found.length === 0 && (
        <p class="none">
          {error?.message ??
            (value ? (sought ? "None matches." : "No namespace has events yet.") : "Loading…")}
        </p>
      )}
    </div>
  );
}

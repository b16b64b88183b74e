import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { type Address, hrefOf, opened } from "./address.ts";
import { pages } from "./pages/index.ts";
import { ScopeMenu } from "./scope-menu.tsx";
import type { Caller } from "./server.ts";
import { dropToken, token } from "./token.ts";

interface Props {
  readonly address: Address;
  readonly caller: Caller | undefined;
}

export function Header({ address, caller }: Props): JSX.Element {
  const nav = useRef<HTMLElement>(null);
  // On a narrow screen the pages scroll sideways.
  useLayoutEffect(
    () =>
      nav.current
        ?.querySelector("[aria-current]")
        ?.scrollIntoView({ inline: "center", block: "nearest" }),
    [address.page],
  );
  const signOut = (): void => {
    dropToken();
    location.reload();
  };
  return (
    <div class="bar">
      <h1>Foldwork</h1>
      <nav aria-label="Pages" ref={nav}>
        {[...pages.keys()].map((page) => (
          <a
            key={page}
            href={hrefOf(opened(address, { page }))}
            aria-current={page === (address.page ?? "overview") ? "page" : undefined}
          >
            {page}
          </a>
        ))}
      </nav>
      {caller && (
        <ScopeMenu key={`${caller.realm} ${caller.namespace}`} address={address} caller={caller} />
      )}
      <span class="who">
        {caller && (
          <span>{caller.name === null ? "read only" : `${caller.name} (${caller.role})`}</span>
        )}
        {token() && (
          <button type="button" class="link" onClick={signOut}>
            Sign out
          </button>
        )}
      </span>
    </div>
  );
}

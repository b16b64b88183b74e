import type { Scope } from "@foldwork/engine";
import { callerOf } from "@foldwork/engine/catalogue";
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { type Address, hrefOf, opened } from "./address.ts";
import { pages } from "./pages/index.ts";
import type { ViewState } from "./scene.ts";
import { serverOf } from "./server.ts";
import { dropToken, token } from "./token.ts";

interface Props {
  readonly address: Address;
  readonly caller: ViewState["caller"] | undefined;
}

export function Header({ address, caller }: Props): JSX.Element {
  const signOut = (): void => {
    dropToken();
    location.reload();
  };
  return (
    <div class="bar">
      <h1>Foldwork</h1>
      <nav aria-label="Pages">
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
        <details class="scope" key={`${caller.realm} ${caller.namespace}`}>
          <summary>
            {caller.realm} / {caller.namespace}
          </summary>
          <Scopes address={address} />
        </details>
      )}
      {caller && (
        <span class="who">
          {caller.name === null ? "read only" : `${caller.name} (${caller.role})`}
          {token() && (
            <button type="button" class="link" onClick={signOut}>
              Sign out
            </button>
          )}
        </span>
      )}
    </div>
  );
}

/**
 * The menu of realms and namespaces. Listing them reads the log, so they load when the menu opens.
 */
function Scopes({ address }: Pick<Props, "address">): JSX.Element {
  const [scopes, setScopes] = useState<readonly Scope[] | string>("Loading…");
  const load = (): void => {
    const within = async (reach: object): Promise<readonly Scope[]> =>
      (
        (await callerOf(serverOf(address).client)("scopes.list", reach)) as { rows: Scope[] }
      ).rows.filter(({ realm }: Scope) => !realm.startsWith("foldwork."));
    // The server does not say how far a caller may see, so try the widest reach first.
    within({ allRealms: true })
      .catch(() => within({ allNamespaces: true }))
      .catch(() => within({}))
      .then(setScopes, (error: Error) => setScopes(error.message));
  };
  const watch = (list: HTMLElement | null): void => {
    const menu = list?.closest("details");
    if (menu) menu.ontoggle = () => menu.open && load();
  };
  return (
    <ul ref={watch}>
      {typeof scopes === "string" ? (
        <li>{scopes}</li>
      ) : (
        scopes.map(({ realm, namespace }) => (
          <li>
            <a href={hrefOf({ realm, namespace, page: address.page, at: address.at })}>
              {realm} / {namespace}
            </a>
          </li>
        ))
      )}
      {scopes.length === 0 && <li>No namespace has events yet.</li>}
    </ul>
  );
}

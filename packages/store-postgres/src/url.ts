// Reads Foldwork's own parameters from a PostgreSQL URL. Any others belong to the driver or the
// hosting provider.
import { FoldworkError, quote } from "@foldwork/events";

const ownParameters = ["schema", "prepare", "listen"] as const;

export type UrlSettings = { readonly server: string } & Partial<
  Record<(typeof ownParameters)[number], string>
>;

const queryOf = (url: string): URLSearchParams => new URLSearchParams(/\?(.*)/s.exec(url)?.[1]);

/**
 * Throws for a parameter that looks like a misspelling of one of Foldwork's. The driver ignores
 * unknown parameters, so a typo could open the wrong store.
 */
export function rejectMisspelledParameters(url: string): void {
  for (const name of queryOf(url).keys()) {
    const meant = ownParameters.find(
      (own) => own !== name && editDistance(own, name.trim().toLowerCase()) <= 2,
    );
    if (meant)
      throw new FoldworkError(
        "invalid_input",
        `postgres: the URL has the parameter ${quote(name)}; did you mean ${meant}?`,
      );
  }
}

export function readUrl(url: string): UrlSettings {
  const query = queryOf(url);
  const own = Object.fromEntries(ownParameters.map((name) => [name, query.get(name) ?? undefined]));
  if (query.get("sslrootcert") !== "system") return { ...own, server: url };
  // To libpq, `sslrootcert=system` means the system's certificate authorities and full
  // verification. The driver would look for a file named "system".
  query.delete("sslrootcert");
  query.set("sslmode", "verify-full");
  return { ...own, server: `${url.split("?")[0]}?${query}` };
}

/** The Levenshtein distance: how many letters must be added, removed or changed. */
function editDistance(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, at) => at);
  for (const [i, letter] of [...a].entries()) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++)
      next.push(
        Math.min(
          (next[j] ?? 0) + 1,
          (row[j + 1] ?? 0) + 1,
          (row[j] ?? 0) + (letter === b[j] ? 0 : 1),
        ),
      );
    row = next;
  }
  return row[b.length] ?? 0;
}

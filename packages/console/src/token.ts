// The token is kept for this tab, and for the place that the page was served from.

export const base = `${location.origin}${location.pathname.replace(/\/?$/, "/")}`;
const key = `foldwork ${base}`;

export const token = (): string | undefined => sessionStorage.getItem(key) ?? undefined;

export function keepToken(given: string): void {
  sessionStorage.setItem(key, given.replace(/[^!-~]/g, ""));
}

export function dropToken(): void {
  sessionStorage.removeItem(key);
}

/** Takes a token out of the address bar, and says whether there was one. */
export function takeToken(): boolean {
  const [, given] = /^#token=(.+)$/.exec(location.hash) ?? [];
  if (given === undefined) return false;
  // A query's decoder leaves a stray % as it is, but would take + and & for its own.
  const query = `token=${given.replace(/[+&]/g, encodeURIComponent)}`;
  keepToken(new URLSearchParams(query).get("token") ?? "");
  history.replaceState(null, "", location.pathname + location.search);
  return true;
}

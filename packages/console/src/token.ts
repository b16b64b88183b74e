// The access token is stored for this browser tab only, keyed by the URL that serves the console.

export const base = `${location.origin}${location.pathname.replace(/\/?$/, "/")}`;
const key = `foldwork ${base}`;

export const token = (): string | undefined => sessionStorage.getItem(key) ?? undefined;

export function saveToken(given: string): void {
  sessionStorage.setItem(key, given.replace(/[^!-~]/g, ""));
}

export function dropToken(): void {
  sessionStorage.removeItem(key);
}

/** Moves a token from the URL's fragment into storage. Returns whether there was one. */
export function takeToken(): boolean {
  const [, given] = /^#token=(.+)$/.exec(location.hash) ?? [];
  if (given === undefined) return false;
  // `URLSearchParams` tolerates a stray %, but treats + and & specially, so escape those two.
  const query = `token=${given.replace(/[+&]/g, encodeURIComponent)}`;
  saveToken(new URLSearchParams(query).get("token") ?? "");
  history.replaceState(null, "", location.pathname + location.search);
  return true;
}

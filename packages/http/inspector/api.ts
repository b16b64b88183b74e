// The page's requests. They go to wherever the page itself was served from.
import { EventSource } from "eventsource";

type Query = Readonly<Record<string, string | number | boolean | undefined>>;

export class Refused extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

const base = `${location.origin}${location.pathname.replace(/\/?$/, "/")}`;
const tokenKey = `foldwork ${base}`;

/** A token in the link is kept for this tab, and taken out of the address bar. */
export function takeToken(): boolean {
  const [, token] = /^#token=(.+)$/.exec(location.hash) ?? [];
  if (token === undefined) return false;
  keepToken(token);
  history.replaceState(null, "", location.pathname + location.search);
  return true;
}

export function keepToken(token: string): void {
  sessionStorage.setItem(tokenKey, token.replace(/[^!-~]/g, ""));
}

export function hasToken(): boolean {
  return sessionStorage.getItem(tokenKey) !== null;
}

export async function get<T>(path: string, query: Query = {}): Promise<T> {
  const response = await fetch(urlOf(path, query), { headers: credentials() });
  if (response.ok) return response.json();
  const body = await response.json().catch(() => undefined);
  throw new Refused(response.status, body?.error?.message ?? `HTTP ${response.status}`);
}

/** The browser's own EventSource cannot send a header. */
export function follow(query: Query): EventSource {
  return new EventSource(urlOf("events", query), {
    fetch: (url, init) => fetch(url, { ...init, headers: { ...init?.headers, ...credentials() } }),
  });
}

function urlOf(path: string, query: Query): URL {
  const url = new URL(path, base);
  const own = new URLSearchParams(location.search);
  const scope = { realm: own.get("realm"), namespace: own.get("namespace") };
  for (const [name, value] of Object.entries({ ...scope, ...query })) {
    if (value !== undefined && value !== null) url.searchParams.set(name, String(value));
  }
  return url;
}

function credentials(): Record<string, string> {
  const token = sessionStorage.getItem(tokenKey);
  return token ? { authorization: `Bearer ${token}` } : {};
}

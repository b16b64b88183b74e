// Keeps a component's data up to date.

import { useEffect, useState } from "preact/hooks";
import { from, Observable, type ObservableInput, type Subscription } from "rxjs";

interface Followed<T> {
  /** The last value that was read, which may be for an earlier `key`. */
  readonly value?: T;
  readonly error?: Error;
  /** Whether `value` was read for the current `key`. */
  readonly isCurrent: boolean;
}

const retryMs = 1500;

/**
 * Subscribes to `source` for as long as `key` stays the same. It subscribes anew after an error, and
 * `restartMs` after the first value, which brings what no event announces. A hidden tab follows
 * nothing, since a browser has only six connections to a server for all its tabs.
 */
export function useFollowed<T>(
  source: () => Observable<T>,
  key: string,
  restartMs?: number,
): Followed<T> {
  const [state, setState] = useState<{ value?: T; error?: Error; key?: string }>({});
  const isHidden = useIsHidden();
  useEffect(() => {
    if (isHidden) return undefined;
    let subscription: Subscription | undefined;
    let timer: ReturnType<typeof setTimeout> | undefined;
    const stop = (): void => {
      subscription?.unsubscribe();
      clearTimeout(timer);
      timer = undefined;
    };
    const start = (): void => {
      stop();
      const began = performance.now();
      subscription = source().subscribe({
        next(value) {
          setState({ value, key });
          // A slow read costs the server at most a quarter of its time.
          if (restartMs)
            timer ??= setTimeout(start, Math.max(restartMs, 3 * (performance.now() - began)));
        },
        error(thrown: unknown) {
          const error = thrown instanceof Error ? thrown : new Error(String(thrown));
          setState((before) => ({ ...before, error }));
          clearTimeout(timer);
          timer = setTimeout(start, retryMs);
        },
      });
    };
    setState(({ error, ...before }) => before);
    start();
    return stop;
  }, [key, isHidden]);
  return { value: state.value, error: state.error, isCurrent: state.key === key };
}

/** An Observable of what `open` gives, whose signal aborts when the subscription ends. */
export function abortable<T>(open: (signal: AbortSignal) => ObservableInput<T>): Observable<T> {
  return new Observable((subscriber) => {
    const life = new AbortController();
    from(open(life.signal)).subscribe(subscriber);
    return () => life.abort();
  });
}

function useIsHidden(): boolean {
  const [isHidden, setHidden] = useState(document.hidden);
  useEffect(() => {
    const update = (): void => setHidden(document.hidden);
    document.addEventListener("visibilitychange", update);
    return () => document.removeEventListener("visibilitychange", update);
  }, []);
  return isHidden;
}

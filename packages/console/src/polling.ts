import { useEffect, useRef, useState } from "preact/hooks";

export interface Polled<T> {
  /** The last that was read, which may be for earlier keys. */
  readonly value?: T;
  readonly error?: Error;
  /** Whether the value is for these keys. */
  readonly isCurrent: boolean;
}

/**
 * Reads at once when `key` changes, and again whenever `version` has changed or a read has failed.
 * It rests three times as long as a read took, so a busy log costs the server a quarter of its time at most.
 */
export function usePolled<T>(
  read: (signal: AbortSignal) => Promise<T>,
  key: string,
  version: () => unknown,
): Polled<T> {
  const [state, setState] = useState<{ value?: T; error?: Error; key?: string }>({});
  const latest = useRef(version);
  latest.current = version;
  useEffect(() => {
    const life = new AbortController();
    const { signal } = life;
    const rest = (ms: number): Promise<void> => new Promise((wake) => setTimeout(wake, ms));
    async function poll(): Promise<void> {
      for (let seen: unknown = life; !signal.aborted; await rest(250)) {
        if (seen === latest.current()) continue;
        seen = latest.current();
        const began = performance.now();
        try {
          const value = await read(signal);
          if (!signal.aborted) setState({ value, key });
          await rest(3 * (performance.now() - began));
        } catch (error) {
          const failure = error instanceof Error ? error : new Error(String(error));
          if (!signal.aborted) setState((state) => ({ ...state, error: failure }));
          seen = life;
          await rest(1500);
        }
      }
    }
    setState(({ error, ...state }) => state);
    void poll();
    return () => life.abort();
  }, [key]);
  return { value: state.value, error: state.error, isCurrent: state.key === key };
}

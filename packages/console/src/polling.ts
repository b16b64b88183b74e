import { useEffect, useRef, useState } from "preact/hooks";

interface Polled<T> {
  /** The last value that was read, which may be for an earlier `key`. */
  readonly value?: T;
  readonly error?: Error;
  /** Whether `value` was read for the current `key`. */
  readonly isCurrent: boolean;
}

/**
 * Calls `read` at once when `key` changes, and again whenever `version` has changed or a read has
 * failed. After each read, the hook waits three times as long as the read took, so that a busy log
 * costs the server at most a quarter of its time.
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
    const controller = new AbortController();
    const { signal } = controller;
    const sleep = (ms: number): Promise<void> => new Promise((wake) => setTimeout(wake, ms));
    async function poll(): Promise<void> {
      for (let seen: unknown = controller; !signal.aborted; await sleep(250)) {
        if (seen === latest.current()) continue;
        seen = latest.current();
        const began = performance.now();
        try {
          const value = await read(signal);
          if (!signal.aborted) setState({ value, key });
          await sleep(3 * (performance.now() - began));
        } catch (error) {
          const failure = error instanceof Error ? error : new Error(String(error));
          if (!signal.aborted) setState((state) => ({ ...state, error: failure }));
          seen = controller;
          await sleep(1500);
        }
      }
    }
    setState(({ error, ...state }) => state);
    void poll();
    return () => controller.abort();
  }, [key]);
  return { value: state.value, error: state.error, isCurrent: state.key === key };
}

// Small helpers for looking at a running engine.
import { onTestFinished } from "vitest";

/** Subscribes until the test ends. The result fills as the Observable emits. */
export function record(observable) {
  const seen = { values: [], error: undefined, completed: false };
  const subscription = observable.subscribe({
    next: (value) => seen.values.push(value),
    error: (error) => Object.assign(seen, { error }),
    complete: () => Object.assign(seen, { completed: true }),
  });
  onTestFinished(() => subscription.unsubscribe());
  return seen;
}

export const seqsOf = (events) => events.map(({ seq }) => seq);

/** The whole numbers from `first` to `last`. */
export const range = (first, last) =>
  Array.from({ length: last - first + 1 }, (_, index) => first + index);

/** A promise that the test resolves by calling `open`. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { opened, open };
}

/** The line of `status` for a projection's highest version. */
export async function statusOf(engine, name) {
  return (await engine.status()).projections.findLast((one) => one.name === name);
}

// Shorthands for the suites on the outbox.
import { workersOn } from "./workers.ts";

export const search = { backend: "search" };

export const keysOf = (tasks) => tasks.map(({ key }) => key);

/** As `workersOn`, with a task for each key of `plan`, enqueued in that order. */
export async function outboxOn(store, plan = {}, wrap = undefined) {
  const work = await workersOn(store, {}, wrap);
  const { outbox } = work.engine;
  const enqueue = (key, fields?) =>
    outbox.enqueue({ key, target: search, retry: { maxAttempts: 2, jitter: 0 }, ...fields });
  await Promise.all(Object.entries(plan).map(([key, fields]) => enqueue(key, fields)));
  const held = async (key) => ({ token: (await outbox.get(key)).lease.token });
  return {
    ...work,
    outbox,
    enqueue,
    held,
    /** Claims, and gives the keys. */
    claim: async (options?) => keysOf(await outbox.claim({ owner: "host:a", ...options })),
    complete: async (key) => outbox.complete(key, await held(key)),
    fail: async (key, options?) => outbox.fail(key, { ...(await held(key)), ...options }),
  };
}

// Valid calls whose results are larger than one event may be. A requestId must not make them fail.
export const oversizedRealm = "oversized";

const text = (kilobytes) => "x".repeat(kilobytes * 1000);
const claim = { owner: "agent:big", leaseMs: 1000 };

/** The calls to make, in order. Workers compete for the rows, so a claim may find none. */
export function oversizedCalls({ dice, calls }) {
  const id = `big-${calls.length}`;
  const item = {
    "items.create": ({ items }, options) =>
      items.create({ id, title: "Big", data: text(600) }, options),
    "items.update": ({ items }, options) => items.update(id, { description: text(600) }, options),
    "items.claimNext": ({ items }, options) => items.claimNext({ ...claim, ...options }),
  };
  const task = { target: { backend: "big" }, payload: text(360) };
  const enqueue = async (tx) => {
    for (const part of "abc") await tx.outbox.enqueue({ ...task, key: `${id}-${part}` });
  };
  const tasks = {
    "outbox.enqueue": (api, options) => api.transaction(enqueue, options),
    "outbox.claim": ({ outbox }, options) => outbox.claim({ ...claim, ...options }),
  };
  return Object.entries(dice.pick(item, tasks));
}

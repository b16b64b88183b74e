/** Times work that does `count` things. */
export async function rate(count, work) {
  const began = performance.now();
  await work();
  return { "per second": count / ((performance.now() - began) / 1000) };
}

/** Shares the numbers `from` up to `to` among callers, each of which awaits one call at a time. */
export function inParallel(callers, from, to, call) {
  let next = from;
  const caller = async () => {
    while (next < to) await call(next++);
  };
  return Promise.all(Array.from({ length: callers }, caller));
}

export function percentile(values, share) {
  return values.toSorted((a, b) => a - b)[Math.floor((values.length - 1) * share + 0.5)];
}

import assert from "node:assert/strict";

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

/** Each contender first does a third as many again, untimed, so that its code is warm. */
export const warmUpOf = (count) => Math.ceil(count / 3);

/** Times `count` calls after a warm-up. `calls` counts both. */
export async function timeCalls(callers, count, call) {
  const warm = warmUpOf(count);
  await inParallel(callers, 0, warm, call);
  const figures = await rate(count, () => inParallel(callers, warm, warm + count, call));
  return { figures, calls: warm + count };
}

/** Times a read of the log, which must hand `count` events in order to its callback. */
export async function timeReading(count, read) {
  let inOrder = 0;
  const figures = await rate(count, () =>
    read(({ data }) => {
      if (data.index === inOrder) inOrder++;
    }),
  );
  assert.equal(inOrder, count);
  return figures;
}

export function percentile(values, share) {
  return values.toSorted((a, b) => a - b)[Math.floor((values.length - 1) * share + 0.5)];
}

/** Of the whole process, since it started. */
export const peakMemory = () => ({ "MB at most": (process.resourceUsage().maxRSS * 1024) / 1e6 });

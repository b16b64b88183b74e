import { comparePositions, type Range } from "@foldwork/projections";

/** Stretches of an order. Those that touch are joined. */
export class IntervalSet {
  readonly #sorted: Range[] = [];

  get size(): number {
    return this.#sorted.length;
  }

  /** The one that holds this position. */
  around(position: string): Range | undefined {
    const span = this.#sorted[this.#endedBy(position)];
    return span && comparePositions(span.from, position) <= 0 ? span : undefined;
  }

  add({ from, to }: Range): void {
    if (comparePositions(from, to) >= 0) return;
    const all = this.#sorted;
    const first = countWhile(all, (span) => comparePositions(span.to, from) < 0);
    const end = countWhile(all, (span) => comparePositions(span.from, to) <= 0);
    const ends = [from, to, ...all.slice(first, end).flatMap((span) => [span.from, span.to])];
    ends.sort(comparePositions);
    all.splice(first, end - first, { from: ends[0] ?? from, to: ends.at(-1) ?? to });
  }

  #endedBy(position: string): number {
    return countWhile(this.#sorted, ({ to }) => comparePositions(to, position) <= 0);
  }
}

/** How many at the start of a sorted list pass the test. */
export function countWhile<T>(sorted: readonly T[], passes: (one: T) => boolean): number {
  let low = 0;
  for (let high = sorted.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if (passes(sorted[middle] as T)) low = middle + 1;
    else high = middle;
  }
  return low;
}

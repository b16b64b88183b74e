import { comparePositions, countWhile, type Range } from "@foldwork/projections";

/** A set of half-open ranges of positions. Ranges that touch or overlap are merged. */
export class IntervalSet {
  readonly #sorted: Range[] = [];

  get size(): number {
    return this.#sorted.length;
  }

  /** Returns the range that contains this position, if any. */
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

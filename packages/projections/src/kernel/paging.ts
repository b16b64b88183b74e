import { FoldworkError, limits } from "@foldwork/events";
import { comparePositions } from "./keys.ts";

/** One page of a list. Pass `next` as `after` for the following page; it is absent on the last. */
export interface Page<Row> {
  readonly rows: readonly Row[];
  readonly next?: string;
  /** The head of the log when the page was read, from which a feed goes on with no gap. Absent in a list of what is not in the log. */
  readonly seq?: number;
  /** The rows that could not be read, when the list was asked to skip them. */
  readonly faults?: readonly RowFault[];
}

/** A row that a list skipped. */
export interface RowFault {
  readonly key: unknown;
  readonly message: string;
  /**
   * Set when the row is intact, but a projection threw on its event. `key` is then the key in that
   * projection. A worker also uses this field to report a schedule's refused delivery.
   */
  readonly code?: "projection_failed" | "not_found" | "conflict";
}

/** Which page of a list to return. */
export interface PageOptions {
  /** The maximum number of rows; 100 by default, 1,000 at most. */
  readonly limit?: number;
  /** The `next` cursor of the previous page. */
  readonly after?: string;
}

export interface Positioned {
  readonly position: string;
  /** The approximate size of the hit's JSON text. Set if that can be large. */
  readonly bytes?: number;
}

/**
 * Builds one page of a list from a cursor and a limit. Each cursor embeds the name `list`, so a
 * cursor from another list is refused.
 */
export class Pager {
  readonly limit: number;
  readonly after: string | undefined;
  readonly #mark: string;

  constructor(
    list: string,
    { limit = limits.defaultPage, after }: PageOptions,
    shape = /^[^\0]*$/,
  ) {
    this.limit = limit;
    this.#mark = `${list} `;
    this.after = after === undefined ? undefined : this.#read(after, shape);
  }

  /** The scan options for this page. One extra row shows whether another page follows. */
  get scan(): { after: string | undefined; expected: number } {
    return { after: this.after, expected: this.limit + 1 };
  }

  cursor(position: string): string {
    return Buffer.from(this.#mark + position).toString("base64url");
  }

  async take<Hit extends Positioned, Row>(
    hits: AsyncIterable<Hit>,
    show: (hit: Hit) => Row,
    faults?: readonly RowFault[],
  ): Promise<Page<Row>> {
    const rows: Row[] = [];
    const page = faults ? { rows, faults } : { rows };
    let last = "";
    let bytes = 0;
    for await (const hit of hits) {
      if (rows.length === this.limit || bytes >= limits.pageBytes)
        return { ...page, next: this.cursor(last) };
      rows.push(show(hit));
      last = hit.position;
      bytes += hit.bytes ?? 0;
    }
    return page;
  }

  #read(cursor: string, shape: RegExp): string {
    const text = Buffer.from(cursor.slice(0, 8192), "base64url").toString();
    const position = text.slice(this.#mark.length);
    if (this.cursor(position) === cursor && shape.test(position)) return position;
    throw new FoldworkError(
      "invalid_input",
      "after: must be the `next` of a page of this same list",
    );
  }
}

/** Merges sequences that are sorted by position into one sorted sequence. */
export async function* merge<Hit extends Positioned>(
  sources: readonly (AsyncIterator<Hit, void> | Iterator<Hit, unknown>)[],
  descending = false,
): AsyncGenerator<Hit, void> {
  const fronts = new Map<(typeof sources)[number], Hit>();
  const advance = async (source: (typeof sources)[number]): Promise<void> => {
    const next = await source.next();
    if (next.done) fronts.delete(source);
    else fronts.set(source, next.value);
  };
  for (const source of sources) await advance(source);
  while (fronts.size > 0) {
    const [source, hit] = [...fronts].reduce((least, other) =>
      comparePositions(other[1].position, least[1].position) === (descending ? 1 : -1)
        ? other
        : least,
    );
    yield hit;
    await advance(source);
  }
}

export async function* where<Hit>(
  hits: AsyncIterable<Hit>,
  keep: (hit: Hit) => boolean | Promise<boolean>,
): AsyncGenerator<Hit, void> {
  for await (const hit of hits) if (await keep(hit)) yield hit;
}

export async function collect<Hit>(
  hits: AsyncIterable<Hit>,
  maxHits: number = Number.POSITIVE_INFINITY,
): Promise<Hit[]> {
  const all: Hit[] = [];
  for await (const hit of hits) if (all.push(hit) >= maxHits) break;
  return all;
}

/** Yields hits up to and including the one that brings their total size to `limits.pageBytes`. */
export async function* takeUpToPageBytes<Hit extends Positioned>(
  hits: AsyncIterable<Hit>,
): AsyncGenerator<Hit, void> {
  let bytes = 0;
  for await (const hit of hits) {
    yield hit;
    bytes += hit.bytes ?? 0;
    if (bytes >= limits.pageBytes) return;
  }
}

/** Counts the leading elements of a sorted list that pass the test, by binary search. */
export function countWhile<T>(sorted: readonly T[], passes: (one: T) => boolean): number {
  let low = 0;
  for (let high = sorted.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if (passes(sorted[middle] as T)) low = middle + 1;
    else high = middle;
  }
  return low;
}

import { FoldworkError, limits } from "@foldwork/events";
import { comparePositions } from "./keys.ts";

/** One page of a list. Pass `next` as `after` for the following page; it is absent on the last. */
export interface Page<Row> {
  readonly rows: readonly Row[];
  readonly next?: string;
  /** Rows that could not be read, when the list was asked to pass over them. */
  readonly faults?: readonly RowFault[];
}

/** A row that a list passed over. */
export interface RowFault {
  readonly key: unknown;
  readonly message: string;
  /** Set when the row is sound, but a projection threw on its event. `key` is then that projection's. A worker also reports a schedule's refused delivery this way. */
  readonly code?: "projection_failed" | "not_found" | "conflict";
}

/** Which page of a list to return. */
export interface PageOptions {
  /** 100 by default, 1,000 at most. */
  readonly limit?: number;
  /** The `next` of the page before. */
  readonly after?: string;
}

export interface Positioned {
  readonly position: string;
  /** About the size of its text, if that can be large. */
  readonly bytes?: number;
}

/** Where a list stands and how much of it to take. `list` names it, so cursors do not mix. */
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

  /** What to ask a scan for: one row more than the page, to learn whether another page follows. */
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

/** Several sequences that are each in order, as one. */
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
  most: number = Number.POSITIVE_INFINITY,
): Promise<Hit[]> {
  const all: Hit[] = [];
  for await (const hit of hits) if (all.push(hit) >= most) break;
  return all;
}

/** Ends with the hit that takes them past `limits.pageBytes`. */
export async function* whileRoom<Hit extends Positioned>(
  hits: AsyncIterable<Hit>,
): AsyncGenerator<Hit, void> {
  let bytes = 0;
  for await (const hit of hits) {
    yield hit;
    bytes += hit.bytes ?? 0;
    if (bytes >= limits.pageBytes) return;
  }
}

import type { Page } from "@foldwork/engine";
import type { ComponentChildren, JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { useScene } from "../scene.ts";
import { Link } from "./links.tsx";

interface Props<Row> {
  readonly of: Page<Row>;
  /** The function that renders each column's cells, keyed by the column's heading. */
  readonly columns: Readonly<Record<string, (row: Row) => ComponentChildren>>;
  /**
   * Returns a stable key, so that a row keeps its focus and its expanded parts as the list changes.
   */
  keyOf?(row: Row): string | number;
  /** The URL parameter that holds the table's cursor. Without one, the table has no pager. */
  readonly cursor?: string;
  /** The message to show when there are no rows. */
  readonly none?: string;
}

export function Table<Row>({ of, columns, keyOf, cursor, none }: Props<Row>): JSX.Element {
  const cells = Object.entries(columns);
  const table = useRef<HTMLTableElement>(null);
  const place = useScene().address[cursor ?? ""];
  const shownPlace = useRef(place);
  useLayoutEffect(() => {
    if (shownPlace.current !== place) table.current?.scrollIntoView({ block: "start" });
    shownPlace.current = place;
  }, [place]);
  return (
    <>
      {of.rows.length === 0 ? (
        <p class="none">{none ?? "None."}</p>
      ) : (
        <table ref={table}>
          <thead>
            <tr>
              {cells.map(([heading]) => (
                <th scope="col" data-column={heading}>
                  {heading}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {of.rows.map((row, index) => (
              <tr key={keyOf?.(row) ?? index}>
                {cells.map(([heading, cell]) => (
                  <td data-column={heading}>{cell(row)}</td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      )}
      {cursor && <Pager cursor={cursor} next={of.next} />}
    </>
  );
}

export function Pager({ cursor, next }: { cursor: string; next?: string }): JSX.Element | null {
  const isFirst = useScene().address[cursor] === undefined;
  if (isFirst && next === undefined) return null;
  return (
    <p class="pager">
      {!isFirst && (
        <Link class="button" to={{ [cursor]: undefined }}>
          First page
        </Link>
      )}
      {next !== undefined && (
        <Link class="button" to={{ [cursor]: next }}>
          Next page
        </Link>
      )}
    </p>
  );
}

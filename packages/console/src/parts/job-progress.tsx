import type { Item, JobProgress } from "@foldwork/engine";
import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { auditTime, from, scan } from "rxjs";
import { abortable, useFollowed } from "../follow.ts";
import { useScene } from "../scene.ts";
import { serverOf } from "../server.ts";

const maxKept = 500;

/** A job's reports of its progress, as they come. */
export function JobReports({
  job: { id, closedAt, title, input },
}: {
  job: Item;
}): JSX.Element | null {
  const { address } = useScene();
  const { value = [], isCurrent } = useFollowed(
    () =>
      abortable((signal) =>
        from(serverOf(address, signal).client.jobs.follow(id, { signal })),
      ).pipe(
        scan((kept: readonly JobProgress[], report) => [...kept.slice(1 - maxKept), report], []),
        auditTime(100),
      ),
    // A redaction changes the title and the input, and takes the reports with it.
    JSON.stringify([address.realm, address.namespace, id, closedAt, title, input]),
  );
  const box = useRef<HTMLOListElement>(null);
  const isAtEnd = useRef(true);
  useLayoutEffect(() => {
    if (isAtEnd.current) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [value]);
  if (!isCurrent) return null;
  const last = value.at(-1);
  return (
    <>
      <h3>
        Progress <small>attempt {last?.attempt}</small>
      </h3>
      <ol
        class="reports"
        ref={box}
        onScroll={({ currentTarget: list }) => {
          isAtEnd.current = list.scrollTop + list.clientHeight >= list.scrollHeight - 4;
        }}
      >
        {value
          .filter(({ attempt }) => attempt === last?.attempt)
          .map(({ cursor, value: said }) => (
            <li key={cursor}>{typeof said === "string" ? said : JSON.stringify(said)}</li>
          ))}
      </ol>
    </>
  );
}

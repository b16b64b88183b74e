import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { useLocation } from "preact-iso/router";
import { type Address, changed, hrefOf } from "./address.ts";
import { useKeys } from "./keys.ts";
import type { ViewState } from "./scene.ts";
import { type Moment, serverOf } from "./server.ts";
import { count, relativeOf, timeOf } from "./words.ts";

interface Props {
  /** The scene on screen. The label describes this scene, and never one that is still loading. */
  readonly scene: ViewState;
  readonly wanted: Address;
  readonly present: Moment | undefined;
  readonly link: "live" | "stale" | "lost";
}

export function TimeBar({ scene, wanted, present, link }: Props): JSX.Element {
  const { route } = useLocation();
  const [dragged, drag] = useState<number>();
  const head = Math.max(present?.seq ?? 0, scene.seq);
  const hrefAt = (seq = head): string =>
    hrefOf(changed(wanted, { at: seq >= head ? undefined : String(Math.max(0, seq)) }));
  const travel = (seq?: number): void => {
    drag(undefined);
    route(hrefAt(seq));
  };
  const isSettled = wanted.at === scene.address.at;
  const shownSeq = scene.isPast ? scene.seq : head;
  const from = isSettled ? shownSeq : Number(wanted.at ?? head);
  // A step goes to the end of the previous or next transaction, since no state exists in between.
  const forward = (): Promise<void> =>
    serverOf(wanted)
      .events({ after: from, limit: 1, acceptGaps: true })
      .then(({ rows }) => travel(rows[0]?.transactionEnd), reportError);
  useKeys({ "[": () => travel(from - 1), "]": forward, l: () => travel() });

  return (
    <div class="bar time">
      <p class={`moment ${scene.isPast ? "past" : ""} ${link}`}>
        <i class="dot" />
        {labelOf(scene, link, present?.now)}
      </p>
      {!isSettled && <small>Loading {wanted.at ? `seq ${wanted.at}` : "the present"}…</small>}
      {wanted.at !== undefined && (
        <a class="button" href={hrefAt()}>
          Back to live
        </a>
      )}
      <input
        type="range"
        aria-label="Position in the log"
        min={0}
        max={head}
        value={dragged ?? wanted.at ?? head}
        onInput={({ currentTarget }) => drag(currentTarget.valueAsNumber)}
        onChange={({ currentTarget }) => travel(currentTarget.valueAsNumber)}
      />
      <small class="seq">
        seq {count(shownSeq)}
        {scene.isPast && ` of ${count(head)}`}
      </small>
    </div>
  );
}

function labelOf({ isPast, now, seq }: ViewState, link: Props["link"], present = now): string {
  const when = seq === 0 ? "before the first event" : `${timeOf(now)}, ${relativeOf(now, present)}`;
  if (isPast) return `${link === "lost" ? "Disconnected. " : ""}The past, read-only: ${when}`;
  if (link === "live") return "Live";
  return `${link === "lost" ? "Disconnected" : "Out of date"}: as of ${timeOf(now)}`;
}

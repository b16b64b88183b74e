import type { Item } from "@foldwork/engine";
import type { JSX } from "preact";
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { layOut, nextTo, nodeSize, type Point, pathOf } from "./layout.ts";
import type { Plan } from "./select.ts";
import { wordsOf } from "./words.ts";

interface Props {
  readonly plan: Plan;
  readonly items: readonly Item[];
  readonly selected: string | undefined;
  onSelect(id: string): void;
}

const ways: Readonly<Record<string, Point>> = {
  ArrowLeft: { x: -1, y: 0 },
  ArrowRight: { x: 1, y: 0 },
  ArrowUp: { x: 0, y: -1 },
  ArrowDown: { x: 0, y: 1 },
};

export function Graph({ plan, items, selected, onSelect }: Props): JSX.Element {
  const ids = items.map(({ id }) => id).sort();
  const shown = new Set(ids);
  const links = plan.snapshot.edges.filter(({ from, to }) => shown.has(from) && shown.has(to));
  // A change of status moves nothing.
  const shape = JSON.stringify([ids, links.map(({ from, kind, to }) => [from, kind, to])]);
  const drawing = useMemo(() => layOut(ids, links), [shape]);
  const frame = useRef<HTMLDivElement>(null);
  const [room, setRoom] = useState({ width: 1, height: 1 });
  const [zoom, setZoom] = useState<number>();
  const fit = Math.min(room.width / drawing.width, room.height / drawing.height, 1.1);
  const scale = zoom ?? Math.max(fit * 0.99, 0.62);
  const entry = selected !== undefined && shown.has(selected) ? selected : drawing.nodes[0]?.id;

  useLayoutEffect(() => {
    const observer = new ResizeObserver(([seen]) => seen && setRoom(seen.contentRect));
    if (frame.current) observer.observe(frame.current);
    return () => observer.disconnect();
  }, []);
  useEffect(() => {
    const node = frame.current?.querySelector<HTMLElement>('[aria-pressed="true"]');
    node?.scrollIntoView({ block: "nearest", inline: "nearest" });
    if (frame.current?.contains(document.activeElement)) node?.focus();
  }, [selected, drawing, room]);

  const step = (event: KeyboardEvent, id: string): void => {
    const way = ways[event.key];
    if (!way) return;
    event.preventDefault();
    onSelect(nextTo(drawing, id, way) ?? id);
  };
  const drag = ({ buttons, movementX, movementY, pointerType }: PointerEvent): void => {
    if (buttons === 1 && pointerType === "mouse") frame.current?.scrollBy(-movementX, -movementY);
  };
  const { width, height } = drawing;
  return (
    <div class="graph">
      <div class="frame" ref={frame} onPointerMove={drag}>
        <div
          class="sheet"
          style={{ width: `${width}px`, height: `${height}px`, zoom: String(scale) }}
        >
          <svg width={width} height={height} aria-hidden="true">
            <marker
              id="tip"
              viewBox="0 0 8 8"
              refX="7"
              refY="4"
              markerWidth="9"
              markerHeight="9"
              markerUnits="userSpaceOnUse"
              orient="auto"
            >
              <path d="M0,0L8,4L0,8z" />
            </marker>
            {drawing.lines.map(({ link, points }) => (
              <path
                class={`edge ${link.kind} ${link.from === selected || link.to === selected ? "near" : ""}`}
                d={pathOf(points)}
              />
            ))}
          </svg>
          {drawing.nodes.map(({ id, x, y }) => {
            const item = plan.items.get(id);
            if (!item) return null;
            const state = plan.stateOf(item);
            const place = {
              left: `${x - nodeSize.width / 2}px`,
              top: `${y - nodeSize.height / 2}px`,
            };
            return (
              <button
                key={id}
                type="button"
                class={`node ${state}`}
                style={{ ...place, width: `${nodeSize.width}px`, height: `${nodeSize.height}px` }}
                data-id={id}
                title={item.title}
                tabIndex={id === entry ? 0 : -1}
                aria-pressed={id === selected}
                onClick={() => onSelect(id)}
                onKeyDown={(event) => step(event, id)}
              >
                <span class="title">{item.title}</span>
                <span class="about">
                  <b>{wordsOf(state)}</b> {item.lease?.owner ?? id}
                </span>
              </button>
            );
          })}
        </div>
        {ids.length === 0 && <p class="empty">No items to show.</p>}
      </div>
      <p class="legend">
        <i class="blocks" /> blocks <i class="parent" /> is part of <i class="related" /> other
      </p>
      <div class="zoom">
        <button
          type="button"
          aria-label="Zoom out"
          onClick={() => setZoom(Math.max(scale / 1.25, 0.1))}
        >
          −
        </button>
        <button
          type="button"
          onClick={() => setZoom(fit < 0.62 && zoom === undefined ? fit * 0.99 : undefined)}
        >
          Fit
        </button>
        <button
          type="button"
          aria-label="Zoom in"
          onClick={() => setZoom(Math.min(scale * 1.25, 2))}
        >
          +
        </button>
      </div>
    </div>
  );
}

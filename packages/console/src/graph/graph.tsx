import type { Graph } from "@foldwork/engine";
import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { useLocation } from "preact-iso/router";
import { changed, hrefOf } from "../address.ts";
import { useKeys } from "../keys.ts";
import { useScene } from "../scene.ts";
import { statusOf } from "../status.ts";
import { wordsOf } from "../words.ts";
import { amend, type Drawing, layOut, nextTo, nodeSize, type Point, pathOf } from "./layout.ts";

const directions: Readonly<Record<string, Point>> = {
  ArrowLeft: { x: -1, y: 0 },
  ArrowRight: { x: 1, y: 0 },
  ArrowUp: { x: 0, y: -1 },
  ArrowDown: { x: 0, y: 1 },
};
/** The graph opens no smaller than this, at which its smallest text has 12 px. */
const minLegibleScale = 1;
/** The states that the graph opens on, the most pressing first. */
const pressing = ["failed", "blocked", "in_review", "in_progress", "ready"];
/**
 * The maximum number of node positions to keep. Beyond it the graph is laid out again, even if the
 * viewer has scrolled or zoomed.
 */
const maxPositions = 1000;

interface Arrangement {
  /**
   * The drawing from the last full layout. The scale and the margins are based on this drawing, so
   * that later changes move nothing.
   */
  readonly first: Drawing;
  readonly drawing: Drawing;
}

/**
 * Amends the previous layout where possible. The graph is laid out again only once at least half of
 * its nodes are new, and not if the viewer has scrolled or zoomed.
 */
function arrange(
  { nodes, edges }: Graph,
  before: Arrangement | undefined,
  isMoved: boolean,
): Arrangement {
  const ids = nodes.map(({ id }) => id).sort();
  const stayed = before?.first.nodes.filter(({ id }) => ids.includes(id)).length ?? 0;
  if (before && before.drawing.nodes.length < maxPositions && (isMoved || 2 * stayed > ids.length))
    return { first: before.first, drawing: amend(before.drawing, ids, edges) };
  const first = layOut(ids, edges);
  return { first, drawing: first };
}

/**
 * Draws items and their links. Set a `key` that identifies the graph's subject, so that the zoom
 * does not carry over to the next graph.
 */
export function GraphView({ graph }: { graph: Graph }): JSX.Element {
  const { address } = useScene();
  const { route } = useLocation();
  const selected = address.id ?? address.around;
  const frame = useRef<HTMLDivElement>(null);
  const kept = useRef<{ arrangement?: Arrangement; isMoved: boolean; inView?: string[] }>({
    isMoved: false,
  }).current;
  const [frameSize, setFrameSize] = useState({ width: 1, height: 1 });
  const [zoom, setZoom] = useState<{ scale?: number }>({});
  // Once every item that was in view has left the list, there is no view to keep.
  if (kept.inView?.length && !graph.nodes.some(({ id }) => kept.inView?.includes(id)))
    Object.assign(kept, { arrangement: undefined, isMoved: false });
  kept.arrangement = arrange(graph, kept.arrangement, kept.isMoved);
  const { first, drawing } = kept.arrangement;
  const fit = 0.97 * Math.min(frameSize.width / first.width, frameSize.height / first.height, 1.1);
  const scale = zoom.scale ?? Math.max(fit, minLegibleScale);
  const nodes = new Map(graph.nodes.map((node) => [node.id, node]));
  const shown = { ...drawing, nodes: drawing.nodes.filter(({ id }) => nodes.has(id)) };
  const mostPressing = pressing.flatMap((state) =>
    graph.nodes.filter((item) => statusOf({ item }).state === state),
  );
  const entry = (nodes.get(selected ?? "") ?? mostPressing[0] ?? graph.nodes[0])?.id;

  useKeys({ f: () => selected && route(hrefOf(changed(address, { around: selected }))) });
  useLayoutEffect(() => {
    const observer = new ResizeObserver(
      ([seen]) => seen && setFrameSize(seen.target.getBoundingClientRect()),
    );
    if (frame.current) observer.observe(frame.current, { box: "border-box" });
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(() => {
    if (selected !== undefined || !kept.isMoved) reveal(frame.current, entry);
  }, [selected, frameSize, first]);
  const noteView = (): void => {
    kept.inView = idsInView(frame.current);
  };
  useLayoutEffect(noteView);

  const moved = (): void => {
    kept.isMoved = true;
  };
  const zoomTo = (next: number): void => {
    moved();
    setZoom({ scale: Math.max(0.1, Math.min(next, 2)) });
  };
  const refit = (): void => {
    Object.assign(kept, { arrangement: undefined, isMoved: false });
    setZoom(zoom.scale === undefined && fit < minLegibleScale ? { scale: fit } : {});
  };
  const step = (event: KeyboardEvent, id: string): void => {
    const direction = directions[event.key];
    if (!direction) return;
    event.preventDefault();
    const next = nextTo(shown, id, direction);
    nodesIn(frame.current)
      .find((node) => node.dataset.id === next)
      ?.focus();
  };
  const drag = ({ buttons, movementX, movementY, pointerType }: PointerEvent): void => {
    if (buttons !== 1) return;
    moved();
    if (pointerType === "mouse") frame.current?.scrollBy(-movementX, -movementY);
  };
  const margin = (outer: number, inner: number): string =>
    `${Math.max(0, (outer / scale - inner) / 2)}px`;
  const { width, height } = drawing;
  const sheet = {
    width: `${width}px`,
    height: `${height}px`,
    marginLeft: margin(frameSize.width, first.width),
    marginTop: margin(frameSize.height, first.height),
    zoom: String(scale),
  };
  return (
    <section class="graph" aria-label="Graph">
      <div
        class="frame"
        ref={frame}
        onPointerMove={drag}
        onWheel={moved}
        onKeyDownCapture={moved}
        onScroll={noteView}
      >
        <div class="sheet" style={sheet}>
          <Lines drawing={drawing} selected={selected} />
          {shown.nodes.map(({ id, x, y }) => {
            const node = nodes.get(id);
            const place = {
              left: `${x - nodeSize.width / 2}px`,
              top: `${y - nodeSize.height / 2}px`,
              width: `${nodeSize.width}px`,
              height: `${nodeSize.height}px`,
            };
            return (
              node && (
                <a
                  key={id}
                  class={`node ${statusOf({ item: node }).state}`}
                  href={hrefOf(changed(address, { id }))}
                  style={place}
                  data-id={id}
                  title={node.title}
                  draggable={false}
                  tabIndex={id === entry ? 0 : -1}
                  aria-current={id === selected ? "true" : undefined}
                  onKeyDown={(event) => step(event, id)}
                >
                  <span class="title">{node.title}</span>
                  <span class="about">
                    <b>{wordsOf(statusOf({ item: node }).state)}</b>{" "}
                    {(node.status === "in_progress" && node.owner) || id}
                  </span>
                </a>
              )
            );
          })}
        </div>
      </div>
      <div class="foot">
        <small class="legend">
          <i class="blocks" /> blocks <i class="parent" /> is part of <i /> other
        </small>
        <button type="button" aria-label="Zoom out" onClick={() => zoomTo(scale / 1.25)}>
          −
        </button>
        <button type="button" onClick={refit}>
          Fit
        </button>
        <button type="button" aria-label="Zoom in" onClick={() => zoomTo(scale * 1.25)}>
          +
        </button>
      </div>
    </section>
  );
}

/** The first stop of the Tab key on a page with a graph, which a long table would otherwise stand before. */
export function SkipToGraph(): JSX.Element {
  const skip = (): void => document.querySelector<HTMLElement>('.node[tabindex="0"]')?.focus();
  return (
    <button type="button" class="skip" onClick={skip}>
      Skip to the graph
    </button>
  );
}

const nodesIn = (frame: HTMLElement | null): HTMLElement[] => [
  ...(frame?.querySelectorAll<HTMLElement>(".node") ?? []),
];

function idsInView(frame: HTMLElement | null): string[] {
  if (!frame) return [];
  const outer = frame.getBoundingClientRect();
  return nodesIn(frame).flatMap((node) => {
    const { left, right, top, bottom } = node.getBoundingClientRect();
    const isIn =
      right > outer.left && left < outer.right && bottom > outer.top && top < outer.bottom;
    return isIn ? (node.dataset.id ?? []) : [];
  });
}

/** Scrolls the frame to an item. `scrollIntoView` would also scroll the page, away from the panel. */
function reveal(frame: HTMLElement | null, id: string | undefined): void {
  const node = nodesIn(frame)
    .find(({ dataset }) => dataset.id === id)
    ?.getBoundingClientRect();
  if (!frame || !node) return;
  const { left, right, top, bottom } = frame.getBoundingClientRect();
  const beyond = (before: number, after: number): number =>
    before < 0 ? before - 30 : after > 0 ? after + 30 : 0;
  frame.scrollBy(
    beyond(node.left - left, node.right - right),
    beyond(node.top - top, node.bottom - bottom),
  );
}

function Lines({ drawing, selected }: { drawing: Drawing; selected?: string }): JSX.Element {
  return (
    <svg width={drawing.width} height={drawing.height} aria-hidden="true">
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
  );
}

import type { JSX } from "preact";
import { type Filter, matches, mostDrawn, type Plan, states } from "./select.ts";
import { count, wordsOf } from "./words.ts";

interface FilterProps {
  readonly plan: Plan;
  readonly filter: Filter;
  readonly matching: number;
  onChange(filter: Filter): void;
}

export function Filters({ plan, filter, matching, onChange }: FilterProps): JSX.Element {
  const { text, hidden, focus } = filter;
  const found = plan.snapshot.items.filter((item) => matches(item, text));
  const cut = matching > mostDrawn && (
    <span class="notice">
      Showing {mostDrawn} of {count(matching)}. Filter, or focus on an item.
    </span>
  );
  if (focus) {
    return (
      <div class="filters">
        <span class="around">
          Around <b>{plan.items.get(focus.id)?.title ?? focus.id}</b>, within
        </span>
        {[1, 2, 3].map((depth) => (
          <button
            type="button"
            class="chip"
            aria-pressed={depth === focus.depth}
            onClick={() => onChange({ ...filter, focus: { ...focus, depth } })}
          >
            {depth} {depth === 1 ? "link" : "links"}
          </button>
        ))}
        <button type="button" onClick={() => onChange({ text, hidden })}>
          Show all
        </button>
        {cut}
      </div>
    );
  }
  return (
    <div class="filters">
      {states.map((state) => {
        const number = found.filter((item) => plan.stateOf(item) === state).length;
        const shown = !hidden.includes(state);
        const next = shown ? [...hidden, state] : hidden.filter((other) => other !== state);
        return (
          number > 0 && (
            <button
              key={state}
              type="button"
              class={`chip ${state}`}
              aria-pressed={shown}
              onClick={() => onChange({ text, hidden: next })}
            >
              <i class="dot" />
              {wordsOf(state)} <b>{count(number)}</b>
            </button>
          )
        );
      })}
      {cut}
    </div>
  );
}

interface ReadyProps {
  readonly plan: Plan;
  readonly text: string;
  readonly selected: string | undefined;
  onSelect(id: string): void;
}

export function Ready({ plan, text, selected, onSelect }: ReadyProps): JSX.Element {
  const ready = plan.snapshot.ready
    .flatMap((id) => plan.items.get(id) ?? [])
    .filter((item) => matches(item, text));
  return (
    <section class="queue" aria-label="Ready">
      <h3>
        Ready <b>{count(ready.length)}</b>
      </h3>
      {ready.length === 0 && <p class="none">Nothing can be claimed.</p>}
      <ul class="rows">
        {ready.slice(0, mostDrawn).map(({ id, title, priority }) => (
          <li key={id}>
            <button
              type="button"
              class="row ready"
              title={title}
              aria-pressed={id === selected}
              onClick={() => onSelect(id)}
            >
              <i class="dot" />
              <span>{title}</span>
              {priority !== "medium" && <small>{priority}</small>}
            </button>
          </li>
        ))}
      </ul>
    </section>
  );
}

interface TimelineProps {
  readonly head: number;
  readonly at: number | undefined;
  readonly connected: boolean;
  onTravel(seq: number | undefined): void;
}

export function Timeline({ head, at, connected, onTravel }: TimelineProps): JSX.Element {
  const live = at === undefined;
  return (
    <div class="timeline">
      <input
        type="range"
        aria-label="Position in the log"
        min={0}
        max={head}
        value={at ?? head}
        onInput={({ currentTarget }) => onTravel(currentTarget.valueAsNumber)}
      />
      <output>{live ? `seq ${count(head)}` : `seq ${count(at)} of ${count(head)}`}</output>
      <button
        type="button"
        class={`live ${connected ? "" : "lost"}`}
        aria-pressed={live}
        title="Follow the log (l)"
        onClick={() => onTravel(undefined)}
      >
        <i class="dot" />
        {live && !connected ? "Connecting" : "Live"}
      </button>
    </div>
  );
}

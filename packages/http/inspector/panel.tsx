import type { Edge, Evidence, Explanation, Item, LoggedEvent, Page } from "@foldwork/engine";
import type { JSX } from "preact";
import { get } from "./api.ts";
import { Events } from "./events.tsx";
import { useLoaded } from "./hooks.ts";
import type { Plan } from "./select.ts";
import { timeOf, wordsOf } from "./words.ts";

interface Props {
  readonly plan: Plan;
  readonly item: Item;
  readonly at: number | undefined;
  onSelect(id: string | undefined): void;
  onFocus(): void;
  onTravel(seq: number): void;
}

const relations: Readonly<Record<Edge["kind"], readonly [from: string, to: string]>> = {
  blocks: ["blocks", "waits for"],
  parent: ["is part of", "has the part"],
  related: ["relates to", "relates to"],
  supersedes: ["supersedes", "is superseded by"],
  derived_from: ["comes from", "led to"],
};

export function Panel({ plan, item, at, onSelect, onFocus, onTravel }: Props): JSX.Element {
  const { id, lease } = item;
  const { value, error } = useLoaded(
    () =>
      Promise.all([
        get<Explanation>("items/-/explain", { id, at }),
        get<Page<Evidence>>("items/-/evidence", { id, at }),
        get<Page<LoggedEvent>>("items/-/history", { id, at, limit: 1000 }),
      ]),
    [id, plan],
  );
  const [why, evidence, history] = value?.[0].id === id ? value : [];
  const state = plan.stateOf(item);
  const facts = {
    Id: id,
    Priority: item.priority,
    Labels: item.labels.join(", "),
    Owner: item.owner,
    Lease:
      lease &&
      `token ${lease.token}, attempt ${lease.attempt}, ${lease.expiresAt ? `until ${timeOf(lease.expiresAt)}` : "no expiry"}`,
    Due: item.dueAt && timeOf(item.dueAt),
    Reason: item.reason,
    Updated: timeOf(item.updatedAt),
  };
  return (
    <section class="panel" aria-label="Item">
      <header>
        <span class={`badge ${state}`}>{wordsOf(state)}</span>
        <button type="button" onClick={onFocus} title="Show its neighbourhood (f)">
          Focus
        </button>
        <button type="button" onClick={() => onSelect(undefined)} title="Escape">
          Close
        </button>
      </header>
      <h2>{item.title}</h2>
      <dl>
        {Object.entries(facts).map(([name, fact]) => fact && [<dt>{name}</dt>, <dd>{fact}</dd>])}
      </dl>
      {error && <p class="bad">{error.message}</p>}
      {why && !why.ready && !item.closedAt && (
        <>
          <h3>Why it is not ready</h3>
          <ul class="reasons">
            {why.reasons.map(({ message }) => (
              <li>{message}</li>
            ))}
            {why.stranded && <li class="bad">it is stranded by {why.strandedBy.join(", ")}</li>}
          </ul>
        </>
      )}
      {item.description && <p class="description">{item.description}</p>}
      {plan.edgesOf(id).length > 0 && <h3>Links</h3>}
      <ul class="rows">
        {plan
          .edgesOf(id)
          .slice(0, 100)
          .map(({ kind, from, to }) => {
            const other = plan.items.get(from === id ? to : from);
            return (
              other && (
                <li>
                  <button
                    type="button"
                    class={`row ${plan.stateOf(other)}`}
                    onClick={() => onSelect(other.id)}
                  >
                    <i class="dot" />
                    <small>{relations[kind][from === id ? 0 : 1]}</small>
                    <span>{other.title}</span>
                  </button>
                </li>
              )
            );
          })}
      </ul>
      {evidence && evidence.rows.length > 0 && (
        <h3>Evidence{evidence.next && ": the first 100"}</h3>
      )}
      {evidence?.rows.map(({ kind, author, text, createdAt }) => (
        <p class="evidence">
          <small>{[kind, author, timeOf(createdAt)].filter(Boolean).join(" · ")}</small>
          {text}
        </p>
      ))}
      <h3>History{history?.next && ": the first 1,000"}</h3>
      {history && <Events events={history.rows} onTravel={onTravel} />}
    </section>
  );
}

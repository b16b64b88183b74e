import { liveStatuses } from "@foldwork/events";
import type { JSX } from "preact";
import { useLocation } from "preact-iso/router";
import { type Address, changed, hrefOf, isSameAddress, oneOf } from "../address.ts";
import { useScene } from "../scene.ts";
import { wordsOf } from "../words.ts";
import { type ActionProps, reasonField, untied, useAsk } from "./action.tsx";
import { typedFilters } from "./filters.tsx";

interface Props {
  /** The status that the list shows. */
  readonly status: string;
  actionsOn(address: Address): ActionProps<null>[];
}

/** A filter that was typed and not yet applied is applied with the click, so that the dialog, the list and the fields agree. */
export function BulkActs({ status, actionsOn }: Props): JSX.Element | null {
  const { address } = useScene();
  const { route } = useLocation();
  const offered = actionsOn(address);
  const ask = useAsk({ operation: offered[0]?.operation ?? "" });
  if (!ask) return null;
  const open = (label: string): void => {
    const typed = typedFilters();
    const shown = isSameAddress({ ...address, ...typed }, address)
      ? address
      : changed(address, { ...typed, status });
    if (shown !== address) route(hrefOf(shown));
    const action = actionsOn(shown).find((one) => one.label === label);
    if (action) ask(action, shown);
  };
  return (
    <>
      {offered.map(({ label }) => (
        <button key={label} type="button" class="act" onClick={() => open(label)}>
          {label}
        </button>
      ))}
    </>
  );
}

/** The operations take no search and no owner, so with those there are no actions. */
export function actionsOnItems(
  { q, owner, job, group, under, label }: Address,
  chosen: string,
): ActionProps<null>[] {
  if (q || owner) return [];
  const filter = { job, group, under, labels: label ? [label] : undefined };
  const parts = Object.entries({ job, group, label, under }).flatMap(([name, value]) =>
    value ? `${name} “${value}”` : [],
  );
  const on = untied(
    "item",
    `Every ${wordsOf(chosen)} item, with ${parts.join(" and ") || "no other filter"}`,
  );
  const ended = oneOf(["failed", "cancelled"], chosen);
  const status =
    chosen === "unfinished" ? liveStatuses : oneOf([...liveStatuses, "failed"], chosen);
  const actions: ActionProps<null>[] = [];
  if (ended)
    actions.push({
      label: "Retry all",
      operation: "items.retryMany",
      on,
      count: async ({ items }) =>
        (await items.retryMany({ ...filter, status: ended, dryRun: true })).count,
      run: ({ items }) => items.retryMany({ ...filter, status: ended }),
    });
  if (status)
    actions.push({
      label: ended ? "Dismiss all" : "Cancel all",
      operation: "items.cancelMany",
      on,
      note: ended ? "They become cancelled." : "Whoever holds one of them loses its lease.",
      fields: [reasonField],
      count: async ({ items }) =>
        (await items.cancelMany({ ...filter, status, dryRun: true })).count,
      run: ({ items }, { reason }) => items.cancelMany({ ...filter, status, reason }),
    });
  return actions;
}

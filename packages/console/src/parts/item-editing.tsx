// The actions that create an item, change it, link it and comment on it.
import type { Edge, EdgeKind, Item } from "@foldwork/engine";
import { edgeKinds, priorities } from "@foldwork/events";
import type { JSX } from "preact";
import { useLocation } from "preact-iso/router";
import { changed, hrefOf, oneOf } from "../address.ts";
import { useScene } from "../scene.ts";
import { Act, type Field, listOf, untied } from "./action.tsx";
import { guardOf, itemSubject } from "./item-actions.tsx";

/** What an edge of each kind means, said of its `from` and of its `to`. */
export const relations: Readonly<Record<EdgeKind, readonly [from: string, to: string]>> = {
  blocks: ["blocks", "waits for"],
  parent: ["is part of", "has the part"],
  related: ["relates to", "relates to"],
  supersedes: ["supersedes", "is superseded by"],
  derived_from: ["comes from", "led to"],
};

function fieldsOf(item?: Item): Field[] {
  return [
    { name: "title", label: "Title", required: true, value: item?.title.replace(/[\r\n]+/g, " ") },
    {
      name: "description",
      label: "Description",
      kind: "lines",
      value: item?.description ?? undefined,
    },
    { name: "priority", label: "Priority", options: priorities, value: item?.priority ?? "medium" },
    { name: "labels", label: "Labels, with commas between", value: item?.labels.join(", ") },
  ];
}

export function NewItem(): JSX.Element | null {
  const { address } = useScene();
  const { route } = useLocation();
  return (
    <Act
      label="New item"
      operation="items.create"
      on={untied("item", "A new item")}
      fields={[
        ...fieldsOf(),
        { name: "blockedBy", label: "Waits for these ids, with commas between" },
        { name: "parent", label: "Is part of this id" },
      ]}
      run={async ({ items }, { title = "", description, priority, labels, blockedBy, parent }) => {
        const { id } = await items.create({
          title,
          description,
          priority: oneOf(priorities, priority),
          labels: listOf(labels),
          blockedBy: listOf(blockedBy),
          parent,
        });
        // The dialog closes first, or it would take the move for the operator's leaving it.
        setTimeout(() => route(hrefOf(changed(address, { id }))));
      }}
    />
  );
}

export function ItemEditing({
  item,
  creator,
}: {
  item: Item;
  creator: string | undefined;
}): JSX.Element {
  const { id, lease } = item;
  const { name } = useScene().caller;
  const about = { on: itemSubject(item), isHolder: (lease?.owner ?? creator) === name };
  const isLive = item.closedAt === null;
  const fields = fieldsOf(item);
  return (
    <>
      {isLive && (
        <Act
          {...about}
          label="Edit"
          operation="items.update"
          note={
            item.confirmedBy.length > 0
              ? "A new title or description voids its confirmations."
              : undefined
          }
          fields={fields}
          run={({ items }, answers, now) => {
            // A field is sent only if it was edited, since a form cannot hold every text as it is stored.
            const isEdited = (field: string): boolean =>
              plain(fields.find((one) => one.name === field)?.value) !== plain(answers[field]);
            const patch = {
              ...(isEdited("title") && { title: answers.title }),
              ...(isEdited("description") && { description: answers.description ?? null }),
              ...(isEdited("priority") && { priority: oneOf(priorities, answers.priority) }),
              ...(isEdited("labels") && { labels: labelsIn(answers.labels, item.labels) }),
            };
            return items.update(id, patch, guardOf(now));
          }}
        />
      )}
      {isLive && item.job === undefined && (
        <Act
          {...about}
          label="Assign"
          operation="items.update"
          note={
            lease ? `${lease.owner} holds this item, and keeps it until its lease ends.` : undefined
          }
          fields={[
            {
              name: "owner",
              label: "The only owner who may claim it, or empty for anyone",
              value: item.assignedTo,
            },
          ]}
          run={({ items }, { owner = null }, now) =>
            items.update(id, { assignedTo: owner }, guardOf(now))
          }
        />
      )}
      <Act
        {...about}
        label="Link"
        operation="edges.link"
        fields={[
          {
            name: "relation",
            label: "This item",
            required: true,
            options: [...new Set(Object.values(relations).flat())],
          },
          { name: "other", label: "The other item's id", required: true },
        ]}
        run={({ edges }, { relation, other = "" }) => {
          const kind =
            edgeKinds.find((one) => relations[one].some((words) => words === relation)) ??
            "related";
          return edges.link(
            relations[kind][0] === relation
              ? { kind, from: id, to: other }
              : { kind, from: other, to: id },
          );
        }}
      />
      <Act
        label="Comment"
        operation="items.comment"
        on={untied("item", item.title)}
        fields={[{ name: "text", label: "Comment", required: true, kind: "lines" }]}
        run={({ items }, { text = "" }) => items.comment(id, text)}
      />
    </>
  );
}

/** A label that the item has stays whole, even if it holds a comma. */
function labelsIn(text: string | undefined, before: readonly string[]): string[] {
  const whole = before.filter((label) => label.includes(",") && text?.includes(label));
  return [...whole, ...listOf(whole.reduce((rest, label) => rest?.replace(label, ""), text))];
}

const plain = (text = ""): string => text.replaceAll("\r", "").trim();

export function Unlink({ edge: { kind, from, to } }: { edge: Edge }): JSX.Element | null {
  return (
    <Act
      label="Unlink"
      operation="edges.unlink"
      on={untied("link", `${from} ${relations[kind][0]} ${to}`)}
      run={({ edges }) => edges.unlink({ kind, from, to })}
    />
  );
}

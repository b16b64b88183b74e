// The index that `items.search` and `items.resolve` use in a large store. It is not among the built-in
// projections: it is built by the first search, and no write keeps it up.
import { ItemConfirmed, ItemCreated, ItemEvidenceAdded, ItemUpdated } from "@foldwork/events";
import { defineProjection } from "../../kernel/define.ts";

export const reversed = (id: string): string => [...id].reverse().join("");

/** A row for each item, with the key `[id]`, and for each piece of its evidence. */
export const itemWords = defineProjection({
  name: "items.words",
  version: 1,
  initial: () => ({ id: "", title: "", text: "" }),
  indexes: { ending: ({ id }) => (id === "" ? undefined : [reversed(id)]) },
  search: ({ title, text }) => [title, text],
})
  .on(ItemCreated, {
    key: ({ data }) => [data.id],
    reduce: (row, { data: { id, title, description } }) =>
      void Object.assign(row, { id, title, text: description ?? "" }),
  })
  .on(ItemUpdated, {
    key: ({ data: { id, changes } }) =>
      changes.title === undefined && changes.description === undefined ? undefined : [id],
    reduce(row, { data: { changes } }) {
      row.title = changes.title ?? row.title;
      if (changes.description !== undefined) row.text = changes.description ?? "";
    },
  })
  .on([ItemEvidenceAdded, ItemConfirmed], {
    key: ({ data: { id, evidence } }) => (evidence.text ? [id, evidence.id] : undefined),
    reduce(row, { data }) {
      row.text = data.evidence.text ?? "";
    },
  });

// Counts the unfinished items under each label. Item events carry their labels, so no reducer has to
// look an item up.
import {
  defineProjection,
  ItemClosed,
  ItemCreated,
  ItemReopened,
  ItemUpdated,
  openEngine,
  remove,
} from "foldwork";
import { sqlite } from "foldwork/sqlite";

const openPerLabel = defineProjection({
  name: "openPerLabel",
  version: 1,
  initial: () => ({ open: 0 }),
  indexes: { byOpen: (row) => [row.open] },
})
  .on([ItemCreated, ItemReopened], {
    keys: ({ data }) => data.labels,
    reduce: (row) => add(row, 1),
  })
  .on(ItemUpdated, {
    keys: ({ data }) => [...data.labelsAdded, ...data.labelsRemoved],
    reduce: (row, { data }, label) => add(row, data.labelsAdded.includes(label) ? 1 : -1),
  })
  .on(ItemClosed, {
    keys: ({ data }) => data.labels,
    reduce: (row) => add(row, -1),
  });

/**
 * @param {{ open: number }} row
 * @param {number} change
 * @returns {typeof remove | undefined}
 */
function add(row, change) {
  row.open += change;
  return row.open === 0 ? remove : undefined;
}

const engine = await openEngine({ store: sqlite(":memory:"), projections: [openPerLabel] });
await engine.items.create({ id: "parser", title: "Write the parser", labels: ["core"] });
await engine.items.create({ id: "crash", title: "Mend the crash", labels: ["core", "bug"] });
await engine.items.create({ id: "guide", title: "Write the guide", labels: ["docs"] });
await engine.items.update("guide", { addLabels: ["core"], removeLabels: ["docs"] });
await engine.items.close("parser");
await engine.items.close("crash");
await engine.items.reopen("crash");

const { rows } = await engine.projection(openPerLabel).list({ index: "byOpen", order: "desc" });
for (const { key, row } of rows) console.log(`${key}: ${row.open} open`);
await engine.close();

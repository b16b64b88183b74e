// Replays a projection that keeps every note whole: into new tables, and then into a view of the past.
import { defineProjection, openEngine } from "foldwork";
import { Noted } from "../support/spending.js";
import { storeAt } from "../support/store-at.js";

const notes = defineProjection({ name: "notes", version: 1, initial: () => ({ value: null }) }).on(
  Noted,
  {
    key: (event) => [event.seq],
    reduce(row, event) {
      row.value = event.data.value;
    },
  },
);
const engine = await openEngine({ store: storeAt(process.argv[2]), projections: [notes] });
await engine.rebuild(["notes"]);
const past = await engine.at({ seq: await engine.head() });
console.log(await engine.projection(notes).count(), await past.projection(notes).count());
await engine.close();

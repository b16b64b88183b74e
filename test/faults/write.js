import { spent } from "../support/spending.js";

/** A whole write adds 7 cents to a team of its own, in several events. */
export async function write(engine, id) {
  if (id.startsWith("batch")) await engine.append([spent(id, 1), spent(id, 2), spent(id, 4)]);
  else {
    await engine.transaction(async (tx) => {
      await tx.append(spent(id, 1));
      await tx.items.create({ id, title: id });
      // A list sends the changed rows to the store, so there is something for it to roll back.
      await tx.items.list({ limit: 1 });
      await tx.append(spent(id, 6));
    });
  }
}

// Starts one of everything that waits, closes the engine, and prints how each of them ended.
import { openEngine } from "foldwork";
import { firstValueFrom } from "rxjs";
import { spendWith, spent } from "../support/spending.js";
import { storeAt } from "../support/store-at.js";

const spend = spendWith({ background: true });
const engine = await openEngine({ store: storeAt(process.argv[2]), projections: [spend] });
await engine.items.create({ title: "Later", notBefore: "2999-01-01T00:00:00Z" });
await engine.append(spent("core"));

const retrying = engine.consume({ name: "failing", retry: { initialMs: 3_600_000 } }, () => {
  throw new Error("not now");
});
const consumer = engine.consume({ name: "idle" }, () => {});
const waits = {
  feed: engine.feed().forEach(() => {}),
  watch: engine.watch((view) => view.items.ready()).forEach(() => {}),
  events: (async () => {
    for await (const _ of engine.events({ follow: true }));
  })(),
  consumer: consumer.done,
  standby: engine.consume({ name: "idle" }, () => {}).done,
  retrying: retrying.done,
  consumerWait: consumer.waitFor(1000),
  projectionWait: engine.projection(spend).waitFor(1000),
};
const endings = Object.entries(waits).map(async ([name, wait]) => [
  name,
  await wait.then(
    () => "ended",
    (error) => error.code,
  ),
]);
await firstValueFrom(retrying.errors);
await consumer.waitFor();
await engine.events({ follow: true }).next();
await (await engine.at({ seq: 1 })).items.list();

await engine.close();
console.log(JSON.stringify(Object.fromEntries(await Promise.all(endings))));

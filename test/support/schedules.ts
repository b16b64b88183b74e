// Shorthands for the suites on schedules. Times are in seconds from the clock's start.
import { allRows } from "./stores.ts";
import { workersOn } from "./workers.ts";

const startMs = Date.parse("2026-01-01T00:00:00Z");

export const at = (seconds) => new Date(startMs + seconds * 1000).toISOString();
export const secondsOf = (time) => (Date.parse(time) - startMs) / 1000;

export const every = (seconds, more = {}) => ({
  kind: "interval",
  everyMs: seconds * 1000,
  ...more,
});
export const job = { kind: "handler", name: "job" };
export const anItem = { kind: "item", item: { title: "Report" } };
export const aSignal = { kind: "mailbox", target: "agent:a", reason: "time" };

/** As `workersOn`, with a schedule "s" for the handler "job" every 10 s, unless `fields` is null. */
export async function scheduleOn(store, fields = {}, wrap = undefined) {
  const work = await workersOn(store, {}, wrap);
  const { schedules } = work.engine;
  const definition = { id: "s", trigger: every(10), target: job, ...fields };
  if (fields) await schedules.create(definition);
  const claim = (options?) => schedules.claim({ owner: "host:a", ...options });
  const finish = ({ key, lease }) => schedules.complete(key, { token: lease.token });
  const receipts = (id = "s") => allRows((page) => schedules.receipts(id, page));
  return {
    ...work,
    schedules,
    definition,
    claim,
    finish,
    receipts,
    goTo: (seconds) => work.clock.set(at(seconds)),
    /** Claims and completes until nothing is due, and gives the due times of what ran. */
    async runDue() {
      const ran = [];
      for (let batch = await claim(); batch.length > 0; batch = await claim()) {
        for (const one of batch) ran.push(secondsOf((await finish(one)).dueAt));
      }
      return ran;
    },
    /** Each occurrence as "due time, phase". */
    async phases(filter = {}) {
      const rows = await allRows(schedules.occurrences, { scheduleId: "s", ...filter });
      return rows
        .sort((a, b) => a.ordinal - b.ordinal)
        .map(({ dueAt, phase }) => `${secondsOf(dueAt)} ${phase}`);
    },
    /** The spans that were passed over. */
    missed: async () =>
      (await receipts()).flatMap(({ missed }) =>
        missed ? [[secondsOf(missed.from), secondsOf(missed.to)]] : [],
      ),
  };
}

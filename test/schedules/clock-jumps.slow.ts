// A clock that ran ahead and came back: status shows what is stuck, and one command repairs it.
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { commandOn } from "../support/cli.ts";
import { gate, range } from "../support/observe.ts";
import { at, every, job, scheduleOn } from "../support/schedules.ts";
import { stores } from "../support/stores.ts";
import { workOn } from "../support/work.ts";

const year = 365 * 86_400;
const stuck = async (engine) => (await engine.status()).aheadOfClock.map(({ kind }) => kind);

describe.each(stores)("on $name", (store) => {
  async function silenced() {
    const on = await scheduleOn(store);
    await on.runDue();
    on.goTo(year);
    expect(await on.runDue()).toEqual([year]);
    on.goTo(15);
    return on;
  }

  test("status shows a silenced schedule, and rewind revives it", async () => {
    const { engine, schedules, goTo, runDue, eventsOf } = await silenced();
    expect((await engine.status()).aheadOfClock).toMatchObject([
      { kind: "schedule", id: "s", until: at(year) },
    ]);

    expect(await schedules.rewind("s")).toMatchObject({ nextDueAt: at(20) });

    goTo(20);
    expect(await runDue()).toEqual([20]);
    expect(await stuck(engine)).toEqual([]);
    expect(await eventsOf(() => schedules.rewind("s"))).toEqual([]);
  });

  test.each([
    [false, []],
    [true, [year]],
  ])("with refire %s, the time that fired ahead then fires as %j", async (refire, fired) => {
    const { schedules, goTo, runDue } = await silenced();
    await schedules.rewind("s", { refire });

    goTo(year - 10);
    await runDue();
    goTo(year);

    expect(await runDue()).toEqual(fired);
  });

  test("whatever the clock does, no time fires twice, and after a rewind each new one fires", async () => {
    const jumps = fc.array(fc.record({ to: fc.nat(12), rewind: fc.boolean() }), { maxLength: 8 });
    const property = fc.asyncProperty(jumps, async (steps) => {
      const { engine, schedules, goTo, runDue } = await scheduleOn(store);
      const fired = await runDue();
      for (const { to, rewind } of steps) {
        goTo(to * 10 + 5);
        if (rewind) await schedules.rewind("s");
        fired.push(...(await runDue()));
      }
      goTo(5);
      await schedules.rewind("s");
      for (const seconds of range(1, 13)) {
        goTo(seconds * 10);
        fired.push(...(await runDue()));
      }

      expect(fired.toSorted((a, b) => a - b)).toEqual(range(0, 13).map((one) => one * 10));
      expect((await engine.verify()).differences).toEqual([]);
    });
    await fc.assert(property, { seed: 1, numRuns: Number(process.env.FOLDWORK_RUNS ?? 4) });
  });

  test("the command repairs a schedule and a fence that were left a year ahead", async () => {
    const { site, engine, clock } = await workOn(store);
    const { json, text, run } = commandOn(site.address);
    clock.set(new Date(Date.now() + year * 1000));
    await engine.schedules.create({ id: "s", trigger: every(10), target: job });
    await engine.schedules.tick();
    const [raised, lost] = [gate(), gate()];
    const maintained = engine.maintenance(({ signal }) => {
      signal.addEventListener("abort", lost.open);
      raised.open();
      return lost.opened;
    });
    await raised.opened;

    expect(await text("status")).toMatch(/end-maintenance.*schedule rewind/s);
    expect((await run(["add", "A"])).stderr).toContain("foldwork end-maintenance");
    await text("end-maintenance");
    await maintained;
    const [{ nextDueAt }] = await json("schedule", "rewind", "s");

    expect(Date.parse(nextDueAt)).toBeLessThan(Date.now() + 60_000);
    expect(await json("status")).toMatchObject([{ aheadOfClock: [], maintenance: null }]);
  });
});

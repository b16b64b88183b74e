import fc from "fast-check";
import { defineCommand } from "foldwork";
import { checkReplay, given, manualClock, testEngine } from "foldwork/testing";
import { describe, expect, test } from "vitest";
import { addCents, Spent, spend, spendWith, spent } from "../support/spending.js";

describe("manualClock", () => {
  test("it moves only when told to, forwards or back, and tells its subscribers", () => {
    const clock = manualClock("2030-05-01T00:00:00Z");
    const seen = [];
    const unsubscribe = clock.subscribe(() => seen.push(new Date(clock()).toISOString()));
    clock.advance(-1);
    clock.set(new Date(0));
    unsubscribe();
    clock.advance(5);
    expect(seen).toEqual(["2030-04-30T23:59:59.999Z", "1970-01-01T00:00:00.000Z"]);
    expect(clock()).toBe(5);
  });

  test("it refuses what is not a time, and stays where it was", () => {
    const clock = manualClock();
    expect(() => clock.set("teatime")).toThrow(/teatime/);
    expect(() => clock.advance(Number.NaN)).toThrow(/NaN/);
    expect(clock()).toBe(Date.UTC(2026, 0, 1));
  });
});

describe("testEngine", () => {
  test("each is a store of its own, on a clock that the test moves", async () => {
    await using engine = await testEngine();
    await using other = await testEngine();
    await engine.items.create({ id: "a", title: "A" });
    await engine.items.claim("a", { owner: "agent:a", leaseMs: 1000 });
    expect((await engine.items.ready()).rows).toEqual([]);
    engine.clock.advance(1000);
    expect((await engine.items.ready()).rows).toMatchObject([{ id: "a" }]);
    expect(await other.head()).toBe(0);
  });
});

describe("given, when, then", () => {
  class OverBudget extends Error {}
  const pay = defineCommand({
    name: "pay",
    input: Spent.schema,
    async run({ view, emit }, input) {
      const total = ((await view.projection(spend).get(input.team))?.cents ?? 0) + input.cents;
      if (total > 10) throw new OverBudget();
      await emit(Spent.of(input));
      return total;
    },
  });
  const paying = (cents, history = [spent("core", 6)]) =>
    given(history, { projections: [spend] }).when(pay, { team: "core", cents });

  test("thenEmits passes on exactly the new events, and returns the result", async () => {
    expect(await paying(4).thenEmits([spent("core", 4)])).toBe(10);
    expect(await paying(4, []).thenEmits([spent("core", 4)])).toBe(4);
  });

  test("thenEmits fails on other events, on too few and on a refusal", async () => {
    const failed = { name: "AssertionError" };
    await expect(paying(4).thenEmits([spent("core", 3)])).rejects.toMatchObject(failed);
    await expect(paying(4).thenEmits([])).rejects.toMatchObject(failed);
    await expect(paying(5).thenEmits([])).rejects.toThrow(OverBudget);
  });

  test("thenRefuses passes only on the expected error", async () => {
    await paying(5).thenRefuses(OverBudget);
    await paying("five").thenRefuses({ code: "invalid_input" });
    await expect(paying(5).thenRefuses(RangeError)).rejects.toThrow(/RangeError/);
    await expect(paying(4).thenRefuses(OverBudget)).rejects.toThrow(/Missing expected rejection/);
  });

  test("a function may set the scene, and each outcome starts afresh", async () => {
    const scenario = paying(4, (engine) => engine.execute(pay, { team: "core", cents: 5 }));
    expect(await scenario.thenEmits([spent("core", 4)])).toBe(9);
    expect(await scenario.thenEmits([spent("core", 4)])).toBe(9);
  });
});

describe("checkReplay", () => {
  const events = fc.record({ team: fc.constantFrom("a", "b"), cents: fc.nat(9) }).map(Spent.of);
  const stamping = (read, options = {}) => {
    const reduce = (row, event) => {
      addCents(row, event);
      row.stamp = read(event);
    };
    return checkReplay({ projections: [spendWith({ reduce, ...options })], events, runs: 5 });
  };

  test("it passes a reducer that takes its time from the event", async () => {
    await expect(stamping((event) => new Date(event.at).getUTCDate())).resolves.toBeUndefined();
  });

  let calls = 0;
  test.each([
    ["Date.now", () => Date.now()],
    ["only the day of new Date()", () => new Date().getDate()],
    ["only the weekday of new Date()", () => new Date().getDay()],
    ["Math.random", () => Math.random()],
    ["a variable outside it", () => calls++],
  ])("it catches a reducer that reads %s, with the smallest history", async (_, read) => {
    const real = Date;
    const error = await stamping(read).catch((thrown) => thrown);
    expect(error.message).toMatch(/row "a" of spend: stamp is/);
    expect(error.message).toContain('Counterexample: [[[cost.spent {"team":"a","cents":0}]]]');
    expect(Date).toBe(real);
  });

  test("code that runs beside it sees the real time", async () => {
    const drifts = [];
    let isChecking = true;
    const checked = stamping(() => 0).finally(() => {
      isChecking = false;
    });
    while (isChecking) {
      drifts.push(Date.now() - performance.timeOrigin - performance.now());
      await new Promise(setImmediate);
    }
    await checked;

    expect(drifts.filter((ms) => ms > 86_400_000)).toEqual([]);
  });

  test("it catches a background projection too", async () => {
    await expect(stamping(() => new Date().getFullYear(), { background: true })).rejects.toThrow(
      /stamp is/,
    );
  });

  test("checks that run at once do not disturb each other, and leave Date as it was", async () => {
    const real = Date;
    const year = () => new Date().getFullYear();
    const outcomes = await Promise.allSettled([stamping(year), stamping(() => 0), stamping(year)]);
    expect(outcomes.map(({ status }) => status)).toEqual(["rejected", "fulfilled", "rejected"]);
    expect(Date).toBe(real);
  });
});

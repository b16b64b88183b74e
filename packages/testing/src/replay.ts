import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import type { EngineOptions, NewEvent, Projection } from "@foldwork/engine";
import { type TestEngine, testEngine } from "./engine.ts";

/** The options of `checkReplay`. */
interface ReplayCheck {
  readonly projections: NonNullable<EngineOptions["projections"]>;
  /** A fast-check arbitrary that generates one event, such as `fc.record({...}).map(Spent.of)`. */
  readonly events: { map(mapper: (event: NewEvent) => unknown): unknown };
  /** How many random histories to try; 50 by default. */
  readonly runs?: number;
  /** The random seed; 1 by default, so that a failure is reproducible. */
  readonly seed?: number;
}

/**
 * How far `Date` is shifted in a replay. The shift changes every field of a date, and the weekday.
 */
const shiftMs = ((400 * 24 + 7) * 60 + 11) * 60_000 + 13_017;

/** Set only within a replay, so that other code that runs meanwhile sees the real time. */
const shift = new AsyncLocalStorage<number>();

/** The most recently queued check. Checks run one at a time, because each wraps the global `Date`. */
let lastCheck: Promise<unknown> = Promise.resolve();

/**
 * Checks that projections are deterministic. Folds random histories live, replays each, and throws
 * with the smallest history whose rows differ. `Date` runs over a year ahead within each
 * replay, which exposes a reducer that reads the clock. Needs the fast-check package.
 */
export function checkReplay(check: ReplayCheck): Promise<void> {
  const result = lastCheck.then(() => run(check));
  lastCheck = result.catch(() => {});
  return result;
}

async function run(check: ReplayCheck): Promise<void> {
  const fc = await import("fast-check");
  const { projections, runs = 50, seed = 1 } = check;
  const events = check.events as import("fast-check").Arbitrary<NewEvent>;
  const transactions = fc.array(fc.array(events.map(readable), { minLength: 1, maxLength: 4 }), {
    minLength: 1,
    maxLength: 12,
  });
  const property = fc.asyncProperty(transactions, async (history) => {
    const engine = await testEngine({ projections });
    try {
      await foldLive(engine, projections, history);
      const { differences } = await withDateShifted(() => engine.verify());
      const causes = differences.slice(0, 5).map(({ message }) => message);
      assert.ok(causes.length === 0, `replay differs from live: ${causes.join("; ")}`);
    } finally {
      await engine.close();
    }
  });
  await fc.assert(property, { numRuns: runs, seed, includeErrorInReport: true });

  /**
   * Gives an event a short printed form. A counterexample would otherwise print its whole schema.
   */
  function readable(event: NewEvent): NewEvent {
    const show = (): string => `${event.definition.type} ${fc.stringify(event.data)}`;
    return Object.assign({ [fc.toStringMethod]: show }, event);
  }
}

async function foldLive(
  engine: TestEngine,
  projections: ReplayCheck["projections"],
  history: readonly (readonly NewEvent[])[],
): Promise<void> {
  for (const transaction of history) {
    engine.clock.advance(60_000);
    await engine.append(transaction);
  }
  const head = await engine.head();
  for (const one of projections) await engine.projection(one as Projection).waitFor(head);
}

async function withDateShifted<T>(work: () => Promise<T>): Promise<T> {
  const real = Date;
  const now = (): number => real.now() + (shift.getStore() ?? 0);
  globalThis.Date = new Proxy(real, {
    construct: (_, parts) => Reflect.construct(real, parts.length > 0 ? parts : [now()]),
    apply: () => new real(now()).toString(),
    get: (_, key) => (key === "now" ? now : Reflect.get(real, key)),
  });
  try {
    return await shift.run(shiftMs, work);
  } finally {
    globalThis.Date = real;
  }
}

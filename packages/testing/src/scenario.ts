import assert from "node:assert/strict";
import type { Command, Engine, NewEvent } from "@foldwork/engine";
import { type TestEngine, type TestOptions, testEngine } from "./engine.ts";

/** A scenario's starting state: a list of events, or a function that runs any setup commands. */
type History = readonly NewEvent[] | ((engine: TestEngine) => Promise<unknown>);

interface Given {
  when<Input, Valid, Result>(
    command: Command<Input, Valid, Result>,
    input: NoInfer<Input>,
  ): When<Result>;
}

interface When<Result> {
  /** Asserts that the command appends exactly these events, and returns its result. */
  thenEmits(events: readonly NewEvent[]): Promise<Result>;
  /**
   * Asserts that the command throws. `expected` is anything that `assert.rejects` accepts, such as
   * a class, a RegExp or an object of fields.
   */
  thenRefuses(expected: assert.AssertPredicate): Promise<void>;
}

/** Starts a given-when-then test of your own command. Each assertion runs on a fresh engine. */
export function given(history: History, options?: TestOptions): Given {
  return {
    when: (command, input) => ({
      thenEmits: (events) =>
        onEngine(history, options, async (engine) => {
          const after = await engine.head();
          const result = await engine.execute(command, input);
          const emitted = await eventsAfter(engine, after);
          // Append the expected events too, so that schema defaults and transforms apply to both
          // sides.
          const expected = await onEngine(events, undefined, (other) => eventsAfter(other, 0));
          assert.deepEqual(emitted, expected);
          return result;
        }),
      thenRefuses: (expected) =>
        onEngine(history, options, (engine) =>
          assert.rejects(engine.execute(command, input), expected),
        ),
    }),
  };
}

async function onEngine<T>(
  history: History,
  options: TestOptions | undefined,
  use: (engine: Engine) => Promise<T>,
): Promise<T> {
  const engine = await testEngine(options);
  try {
    await (typeof history === "function" ? history(engine) : engine.append(history));
    return await use(engine);
  } finally {
    await engine.close();
  }
}

async function eventsAfter(engine: Engine, after: number): Promise<object[]> {
  const events = [];
  for await (const { type, data } of engine.events({ after })) events.push({ type, data });
  return events;
}

// Random histories. They are plain data, so the same one can be run on any store.
import fc from "fast-check";
import { commands, stories } from "./modules.ts";
import { sometimes, span } from "./tools.ts";

export const namespaces = ["default", "other"];

const weighted = (...pairs) =>
  fc.oneof(...pairs.map(([weight, arbitrary]) => ({ weight, arbitrary })));
const step = (kind, fields = {}) => fc.record({ kind: fc.constant(kind), ...fields });

const namespace = weighted([9, fc.constant("default")], [1, fc.constant("other")]);

const options = fc.record({
  requestId: sometimes(
    fc.nat(30).map((number) => `request-${number}`),
    6,
  ),
  actor: sometimes(fc.constant("agent:a"), 6),
  meta: sometimes(fc.constant({ trace: [1, "two"] }), 6),
});

/** Histories of these commands. `probes` pick the cursors and past moments checked at the end. */
export function historiesOf(drawn) {
  const call = weighted(
    ...Object.entries(drawn).map(([name, { args, weight = 1 }]) => [
      weight,
      fc.record({ name: fc.constant(name), args, options }),
    ]),
  );

  const calls = fc.array(call, { minLength: 1, maxLength: 6, size: "max" });

  const anyStep = weighted(
    [6, step("command", { namespace, call })],
    [7, step("together", { namespace, calls })],
    [
      4,
      step("transaction", {
        namespace,
        calls,
        requestId: sometimes(fc.constantFrom("transaction-1", "transaction-2"), 5),
        ending: fc.constantFrom(
          "commits",
          "commits",
          "looks first",
          "stops at a refusal",
          "throws",
        ),
      }),
    ],
    [1, step("repeat", { index: fc.nat(99) })],
    [3, step("clock", { ms: span })],
    [1, step("clock", { ms: span.map((ms) => -ms) })],
    [1, step("restart")],
  );

  return fc.noBias(
    fc.record({
      steps: fc.array(anyStep, { maxLength: 80, size: "max" }),
      probes: fc.array(fc.nat(), { minLength: 2, maxLength: 2 }),
    }),
  );
}

export const histories = historiesOf(commands);

/** The modules' fixed histories, in the same shape. */
export const told = stories.map((story) => ({
  steps: story.map((one) =>
    typeof one === "number"
      ? { kind: "clock", ms: one }
      : {
          kind: "command",
          namespace: "default",
          call: { name: one[0], args: one[1], options: {} },
        },
  ),
  probes: [1, story.length - 1],
}));

// The simulation's checks can fail: a fault that is planted in the hosts' store is found.
import { expect, test } from "vitest";
import { intercepted } from "../support/intercept.js";
import { simulate } from "./simulate.ts";

const inWrites = (change) => (store) =>
  intercepted(store, (connection) => ({
    write: (use, ...rest) =>
      connection.write((transaction) => use({ ...transaction, ...change(transaction) }), ...rest),
  }));

const plants = [
  [
    "index entries are never deleted",
    inWrites(({ table }) => ({
      table: (entry) => ({
        ...table(entry),
        apply: (changes) => table(entry).apply({ ...changes, deleteEntries: [] }),
      }),
    })),
    /ready is|counted as ready|an index lists it|differences|UNIQUE/,
    // With this fault, a run from an earlier seed takes minutes.
    3,
  ],
  [
    "a consumer's checkpoint is saved too far on",
    inWrites(({ putConsumer, state }) => ({
      putConsumer: (row) => putConsumer({ ...row, checkpoint: state.head }),
    })),
    /the plain consumer|echo/,
  ],
  [
    "a failed commit is reported as done",
    (store) =>
      intercepted(store, (connection) => ({
        async write(use, ...rest) {
          let done;
          const noting = async (transaction) => {
            done = { value: await use(transaction) };
            return done.value;
          };
          return connection
            .write(noting, ...rest)
            .catch((error) => (done ? done.value : Promise.reject(error)));
        },
      })),
    /was lost|differences|went backwards|differs from the log|past the head/,
  ],
];

test.each(plants)(
  "the simulation finds that %s",
  async (_, plant, finding, firstSeed = 1) => {
    let [seed, found] = [firstSeed - 1, ""];
    while (!finding.test(found) && seed < 30)
      found = await simulate(++seed, { plant }).then(() => "", String);

    expect(found).toMatch(finding);
    expect(await simulate(seed), "the same seed without the fault").not.toEqual([]);
  },
  300_000,
);

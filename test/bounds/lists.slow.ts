import { expect, test } from "vitest";
import { finished, node } from "../support/processes.ts";
import { stores } from "../support/stores.ts";

test.each(stores)(
  "on $name, each list of each operation is answered at the size of a full body, in a heap of 256 MB",
  async (store) => {
    const { address } = await store.site();

    const run = await finished(node(["--max-old-space-size=256", "test/bounds/lists.js", address]));

    const answers = run.lines();
    expect(run.code, `after ${answers.at(-1)?.what}: ${run.stderr.slice(0, 500)}`).toBe(0);
    expect(answers.length).toBeGreaterThan(200);
    expect(answers.filter(({ status }) => status >= 500)).toEqual([]);
    expect(answers.filter(({ status }) => status === 200).map(({ what }) => what)).toContain(
      "items.createMany.items of 10,000 valid entries",
    );
  },
  600_000,
);

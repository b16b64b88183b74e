// Usage: spoil.js FOLDER flips|cuts SEED COUNT
// Damages copies of one store, and prints what was noticed of each.
import { rmSync, writeFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { examine, examineCopy, flipped, makeStore } from "./damage.js";

const [folder, how, seed, count] = process.argv.slice(2);
const { truth, pages, bytes } = await makeStore(join(folder, "sound.db"));

/** Each table gets its share, however small it is. A zero is most often free space. */
const flips = fc.oneof(
  ...[...new Set(pages.map(({ name }) => name))].map((table) => {
    const places = pages
      .filter(({ name }) => name === table)
      .flatMap(({ start, end }) => Array.from({ length: end - start }, (_, index) => start + index))
      .filter((at) => bytes[at] !== 0);
    const at = fc.nat(places.length - 1).map((index) => places[index]);
    return fc.record({ table: fc.constant(table), at, bit: fc.nat(7) });
  }),
);
const upTo = (max) => fc.integer({ min: 1, max });
const cuts = fc.record({
  length: fc.oneof(
    upTo(200),
    upTo(bytes.length - 1),
    upTo(bytes.length / 4096 - 1).map((pages) => pages * 4096),
    upTo(4096).map((lost) => bytes.length - lost),
  ),
});

const path = join(folder, "work.db");
const sampling = { seed: Number(seed), numRuns: Number(count) };
for (const damage of fc.sample(fc.noBias({ flips, cuts }[how]), sampling)) {
  const { at, bit, length } = damage;
  const onCopy = (look) => {
    for (const suffix of ["-wal", "-shm"]) rmSync(path + suffix, { force: true });
    writeFileSync(path, length ? bytes.subarray(0, length) : flipped(bytes, at, bit));
    return look(path, truth);
  };
  const found = await onCopy(examine).catch((error) => ({ crash: error.stack }));
  if (found.rebuild && found.rebuild !== "mends") found.copy = await onCopy(examineCopy);
  writeSync(1, `${JSON.stringify({ ...damage, ...found })}\n`);
}

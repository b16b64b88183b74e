import { nextTurn } from "@foldwork/events";

/** How many nodes' bits one round spreads. It bounds the memory at 128 bytes for each node. */
const roundSize = 1024;
const words = roundSize / 32;

/**
 * For each node of a graph without cycles, counts the nodes that it leads to and for which `counts`
 * is true. `successors[n]` must hold only numbers below `n`.
 *
 * A walk from each node would take quadratic time along a chain. So each round takes some nodes,
 * and passes their bits to their ancestors, 32 at a step.
 */
export async function countReachable(
  successors: readonly (readonly number[])[],
  counts: (node: number) => boolean,
): Promise<Uint32Array> {
  const predecessors = successors.map((): number[] => []);
  for (const [node, later] of successors.entries())
    for (const one of later) predecessors[one]?.push(node);
  const totals = new Uint32Array(successors.length);
  const placeOf = new Int32Array(successors.length).fill(-1);
  const targets = [...successors.keys()].filter(counts);
  for (let from = 0; from < targets.length; from += roundSize) {
    const round = targets.slice(from, from + roundSize);
    const affected = new Set(round);
    for (const node of affected) for (const one of predecessors[node] ?? []) affected.add(one);
    const inOrder = Uint32Array.from(affected).sort();
    for (const [place, node] of inOrder.entries()) placeOf[node] = place * words;
    const bits = new Int32Array(inOrder.length * words);
    const merge = (at: number, word: number): void => {
      bits[at] = (bits[at] ?? 0) | word;
    };
    for (const [bit, node] of round.entries()) merge((placeOf[node] ?? 0) + (bit >> 5), 1 << bit);
    for (const node of inOrder) {
      const own = placeOf[node] ?? 0;
      const before = countBits(bits, own);
      for (const later of successors[node] ?? []) {
        const theirs = placeOf[later] ?? -1;
        for (let word = 0; theirs >= 0 && word < words; word++)
          merge(own + word, bits[theirs + word] ?? 0);
      }
      totals[node] = (totals[node] ?? 0) + countBits(bits, own) - before;
    }
    for (const node of inOrder) placeOf[node] = -1;
    await nextTurn();
  }
  return totals;
}

function countBits(bits: Int32Array, from: number): number {
  let count = 0;
  for (let at = from; at < from + words; at++) {
    const word = bits[at] ?? 0;
    const pairs = word - ((word >>> 1) & 0x55555555);
    const nibbles = (pairs & 0x33333333) + ((pairs >>> 2) & 0x33333333);
    count += Math.imul((nibbles + (nibbles >>> 4)) & 0x0f0f0f0f, 0x01010101) >>> 24;
  }
  return count;
}

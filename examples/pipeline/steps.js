// The pipeline's commands. Each side effect is a line in a ledger, so a repeat would show.
import { appendFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

const { step, item, needs } = JSON.parse(await text(process.stdin));

async function effect(line) {
  appendFileSync(process.argv[2], `${line}\n`);
  await sleep(200);
}

const commands = {
  plan: () => ["linux", "macos"],
  async build() {
    await effect(`built ${item}`);
    return `app-${item}.tar`;
  },
  publish: () => effect(`published ${needs.build.join(" and ")}`),
};
console.log(JSON.stringify((await commands[step]()) ?? null));

import { setTimeout } from "node:timers/promises";
import type { Line } from "./clients.ts";

/** The delay before reconnecting, which doubles after each failed connection. */
const redialMs = { first: 1000, most: 30_000 };

/**
 * LISTENs on a dedicated connection, checks that connection every `checkMs`, and reconnects
 * whenever it is lost or stops answering. Returns a function that stops listening.
 */
export function listenOn(
  dial: () => Line,
  channel: string,
  checkMs: number,
  hint: (payload?: string) => void,
): () => void {
  let line: Line | undefined;
  let pauseMs = redialMs.first;
  const stopped = new AbortController();

  const listenUntilLost = async ({ client, ask }: Line): Promise<never> => {
    const lost = new AbortController();
    client.on("notification", ({ payload }) => hint(payload)).on("end", () => lost.abort());
    for (let listening = false; ; await setTimeout(checkMs, null, { signal: lost.signal })) {
      // A standby would refuse LISTEN and log an error. Keep checking, since it may be promoted.
      const standby = (await ask("select pg_is_in_recovery()")) === "t";
      if (standby || listening) continue;
      await ask(`listen ${channel}`);
      listening = true;
      pauseMs = redialMs.first;
      hint();
    }
  };
  const keepListening = async (): Promise<never> => {
    for (;;) {
      line = dial();
      await listenUntilLost(line).catch(line.hangUp);
      await setTimeout(pauseMs, null, { signal: stopped.signal });
      pauseMs = Math.min(pauseMs * 2, redialMs.most);
    }
  };

  keepListening().catch(() => {});
  return () => {
    stopped.abort();
    line?.hangUp();
  };
}

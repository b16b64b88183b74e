import { setTimeout } from "node:timers/promises";
import type { DedicatedConnection } from "./clients.ts";

/** The delay before reconnecting, which doubles after each failed connection. */
const reconnectMs = { first: 1000, max: 30_000 };

/**
 * LISTENs on a dedicated connection, checks that connection every `checkMs`, and reconnects
 * whenever it is lost or stops answering. Returns a function that stops listening.
 */
export function listenOn(
  openDedicated: () => DedicatedConnection,
  channel: string,
  checkMs: number,
  hint: (payload?: string) => void,
): () => void {
  let connection: DedicatedConnection | undefined;
  let pauseMs = reconnectMs.first;
  const stopped = new AbortController();

  const listenUntilLost = async ({ client, queryValue }: DedicatedConnection): Promise<never> => {
    const lost = new AbortController();
    client.on("notification", ({ payload }) => hint(payload)).on("end", () => lost.abort());
    for (let listening = false; ; await setTimeout(checkMs, null, { signal: lost.signal })) {
      // A standby would refuse LISTEN and log an error. Keep checking, since it may be promoted.
      const standby = (await queryValue("select pg_is_in_recovery()")) === "t";
      if (standby || listening) continue;
      await queryValue(`listen ${channel}`);
      listening = true;
      pauseMs = reconnectMs.first;
      hint();
    }
  };
  const keepListening = async (): Promise<never> => {
    for (;;) {
      connection = openDedicated();
      await listenUntilLost(connection).catch(connection.disconnect);
      await setTimeout(pauseMs, null, { signal: stopped.signal });
      pauseMs = Math.min(pauseMs * 2, reconnectMs.max);
    }
  };

  keepListening().catch(() => {});
  return () => {
    stopped.abort();
    connection?.disconnect();
  };
}

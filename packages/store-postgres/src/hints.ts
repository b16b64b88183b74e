import type { Client } from "pg";

const reconnectMs = 1000;

/** LISTENs on a connection of its own, and makes a new one whenever that is lost. */
export function listenOn(newClient: () => Client, channel: string, hint: () => void): () => void {
  let client: Client | undefined;
  let timer: NodeJS.Timeout | undefined;
  const hangUp = (): void => {
    clearTimeout(timer);
    client?.end().catch(() => {});
    client = undefined;
  };
  const dial = (): void => {
    const own = newClient();
    client = own;
    const lost = (): void => {
      if (client !== own) return;
      hangUp();
      timer = setTimeout(dial, reconnectMs);
    };
    own.on("error", lost).on("notification", hint);
    own
      .connect()
      .then(() => own.query(`listen ${channel}`))
      .then(hint, lost);
  };
  dial();
  return hangUp;
}

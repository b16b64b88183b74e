// Runs an action only on what the operator saw. The subject is read again first, and the command
// carries that row's revision where its operation takes one. So a change is refused, while a mere
// renewal of a lease is not.
import { type Client, FoldworkError } from "@foldwork/client";
import type { Action, Answers } from "./action.tsx";

export class Changed extends Error {}

/** How often a row may move on between its reading and the command, without a change to its essence. */
const maxTries = 5;

/** `onSend` is called just before the command is sent. Until then, nothing can have taken effect. */
export async function perform(
  { on, run }: Action,
  client: Client,
  answers: Answers,
  onSend: () => void,
): Promise<unknown> {
  const seen = JSON.stringify(on.essenceOf(on.row));
  for (let tries = 1; ; tries++) {
    // The head is asked for so that a subject with nothing to read also waits here for the network.
    const [row] = await Promise.all([on.read(client), client.head()]);
    if (row === undefined || JSON.stringify(on.essenceOf(row)) !== seen)
      throw new Changed(
        `This ${on.noun} has changed since you opened this, so nothing was done. Close this, and look at it again.`,
      );
    onSend();
    try {
      return await run(client, answers, row);
    } catch (error) {
      if (
        !(error instanceof FoldworkError && error.code === "stale_revision") ||
        tries === maxTries
      )
        throw error;
    }
  }
}

import { FoldworkError } from "@foldwork/engine";
import { CommanderError } from "commander";
import { joinValues, makeOwnerOptional } from "./flag-values.ts";
import { stopForLostOutput } from "./interruption.ts";
import { Output } from "./output.ts";
import { createProgram } from "./program.ts";
import { serverUrl } from "./session.ts";
import { messageOf, plain, withoutUrls } from "./text.ts";

/** Runs the command line of this process. */
export async function main(): Promise<void> {
  process.stdout.on("error", (error: NodeJS.ErrnoException) => {
    if (!Output.isLost && error.code !== "EPIPE" && error.code !== "EIO") fail(error);
    Output.isLost = true;
    stopForLostOutput();
  });
  // Standard error fails when the terminal closes, and there is nowhere to report that.
  process.stderr.on("error", () => {});

  try {
    const program = createProgram();
    // Over HTTP the owner is the token's name.
    program.hook("preSubcommand", () => {
      if (serverUrl.test(program.opts().db ?? process.env.FOLDWORK_DB ?? ""))
        makeOwnerOptional(program);
    });
    await program.parseAsync(joinValues(program, process.argv.slice(2)), { from: "user" });
  } catch (error) {
    // Commander has printed its own message, or the help that was asked for.
    if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : 2;
    else fail(error);
  }
}

function fail(error: unknown): void {
  const code = error instanceof FoldworkError ? error.code : "error";
  const isUnknownToken = error instanceof FoldworkError && error.details.unauthorized;
  const message = isUnknownToken
    ? "the secret in FOLDWORK_CLIENT_TOKEN is wrong, expired or revoked"
    : messageOf(error);
  process.stderr.write(`foldwork: ${code}: ${plain(withoutUrls(message))}\n`);
  process.exitCode = 1;
}

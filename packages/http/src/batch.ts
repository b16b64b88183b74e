// Answers `POST /batch`: independent calls that share one request. Each is authorized, counted,
// run and answered as if it had come alone. The response has a line of JSON for each call, sent as
// soon as that call ends, so a slow call delays no other.

import { type CommandOptions, FoldworkError } from "@foldwork/engine";
import { z } from "zod";
import type { Failure } from "./errors.ts";

export const maxBatchCalls = 100;

const batchSchema = z.strictObject({
  calls: z
    .array(
      z.strictObject({
        name: z.string(),
        input: z.unknown().optional(),
        requestId: z.string().optional(),
        expectedHead: z.number().optional(),
        meta: z.custom<CommandOptions["meta"]>().optional(),
      }),
    )
    .max(maxBatchCalls),
});

export interface BatchCalls {
  /** Runs one call. It throws what that call would have been refused with alone. */
  run(name: string, input: unknown, options: CommandOptions): Promise<unknown>;
  failureOf(error: unknown): Failure;
}

const headers = { "content-type": "application/x-ndjson", "x-accel-buffering": "no" };

/** Starts the calls in order. `ended` resolves when all have ended, which may be after the response has begun. */
export function startBatch(
  body: unknown,
  { run, failureOf }: BatchCalls,
): { response: Promise<Response>; ended: Promise<unknown> } {
  const { data, error } = batchSchema.safeParse(body);
  if (error) {
    const message = `the body must be { "calls": [{ "name", "input" }, …] }: ${z.prettifyError(error)}`;
    throw new FoldworkError("invalid_input", message.slice(0, 500));
  }
  let [unsent, running] = ["", data.calls.length];
  let onLine = (): void => {};
  const answer = async (
    { name, input, ...options }: (typeof data.calls)[number],
    index: number,
  ): Promise<void> => {
    const line = await run(name, input, options)
      .then((result = null) => JSON.stringify({ index, status: 200, result }))
      .catch((thrown: unknown) => JSON.stringify({ index, ...failureOf(thrown) }));
    unsent += `${line}\n`;
    running--;
    onLine();
  };
  const ended = Promise.all(data.calls.map(answer));

  /** Waits for the next line, and takes it with the others of the same turn of the event loop. */
  async function nextLines(): Promise<string> {
    if (unsent === "" && running > 0)
      await new Promise<void>((resolve) => {
        onLine = resolve;
      });
    if (running > 0) await new Promise(setImmediate);
    const lines = unsent;
    unsent = "";
    return lines;
  }

  const response = nextLines().then((first) => {
    // Calls that shared a commit end together, and a plain body costs less than a stream.
    if (running === 0) return new Response(first + unsent, { headers });
    const stream = new ReadableStream<Uint8Array>({
      start: (controller) => controller.enqueue(Buffer.from(first)),
      async pull(controller) {
        controller.enqueue(Buffer.from(await nextLines()));
        if (running === 0 && unsent === "") controller.close();
      },
    });
    return new Response(stream, { headers });
  });
  return { response, ended };
}

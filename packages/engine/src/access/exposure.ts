// The application's own work is closed to callers with the role `work`, but for what `expose` lists.

import type { Awaitable, JobType, Role } from "@foldwork/events";
import {
  checkInput,
  EdgeLinked,
  FoldworkError,
  kindOfJob,
  quote,
  versioned,
  withRetry,
} from "@foldwork/events";
import type { Command, Declaration } from "@foldwork/machines";
import { atEntry, descendants } from "@foldwork/machines";
import type { Item, Rows } from "@foldwork/projections";
import { isLive, items } from "@foldwork/projections";
import { decodeForFold } from "../log/codec.ts";
import { readEach } from "../log/read.ts";
import type { Frame } from "../write/frame.ts";
import { requireCheckable } from "./bounds.ts";
import type { Caller } from "./rights.ts";

/** What of the user's own is offered to callers. An admin may also use any job, task, handler and projection. */
export interface Exposed {
  /** Each is `commands.NAME`, for the role in its `right`. */
  readonly commands?: readonly Command[];
  /** The jobs that may be enqueued, claimed, signalled and linked. The input of one that is given by its definition is checked. */
  readonly jobs?: readonly (string | JobType)[];
  /** The backends whose outbox tasks may be claimed. */
  readonly outbox?: readonly string[];
  /** The schedules' handlers whose occurrences may be claimed. */
  readonly handlers?: readonly string[];
  /** The names of the projections that may be read. */
  readonly projections?: readonly string[];
}

type Input = Record<string, unknown>;

export class Exposure {
  readonly #exposed: Exposed;
  readonly #role: Role | undefined;

  constructor(exposed: Exposed, { role }: Caller) {
    this.#exposed = exposed;
    this.#role = role;
  }

  /** Before the lock: refuses a claim or an enqueue of what is not exposed, and applies a job's definition. */
  async admit(name: string, input: Input): Promise<Input> {
    if (name === "jobs.enqueue" || name === "jobs.enqueueMany") return this.#enqueued(input);
    if (name.startsWith("records.")) requireCheckable(input, name);
    if (this.#role === "admin") return input;
    const { outbox = [], handlers = [] } = this.#exposed;
    if (name === "jobs.claim") for (const kind of [input.jobs].flat()) this.#job(kind);
    if (name === "outbox.claim") {
      const { backend = outbox.length === 1 ? outbox[0] : undefined } = input;
      return { ...input, backend: chosen([backend], outbox, "backend", "outbox")[0] };
    }
    if (name !== "schedules.claim") return input;
    return {
      ...input,
      handlers: chosen([input.handlers ?? handlers].flat(), handlers, "handler", "handlers"),
    };
  }

  /** Under the lock: runs a command, unless it changes a job that is not exposed. */
  async guard<T>(
    frame: Frame,
    rows: Rows,
    { name, args }: Declaration,
    input: Input,
    run: () => Awaitable<T>,
  ): Promise<T> {
    if (this.#role !== "work") return run();
    if (/^(items|jobs)\./.test(name) && args?.[0] === "id") await this.#requireOpen(rows, input.id);
    const after = frame.head;
    const result = await run();
    // The events show each new edge, whichever command or field made it.
    for await (const stored of readEach(frame.batch, {
      ...rows.scope,
      types: [EdgeLinked.type],
      after,
      through: frame.head,
    })) {
      const event = decodeForFold(stored);
      if (!EdgeLinked.is(event)) continue;
      await this.#requireOpen(rows, event.data.to);
      // What holds an item up holds its descendants up too.
      const { kind, from, to } = event.data;
      if (kind === "blocks" || kind === "parent")
        for await (const item of descendants(
          rows,
          kind === "blocks" ? to : from,
          "namespace",
          undefined,
        ))
          if (item && isLive(item)) this.#requireExposed(item);
      // Waiting for a job changes nothing for that job.
      if (kind !== "blocks") await this.#requireOpen(rows, from);
    }
    return result;
  }

  /** Refuses a report on a job that is not exposed. */
  async admitReport(rows: Rows, { subject }: Input): Promise<void> {
    if (this.#role === "work") await this.#requireOpen(rows, subject);
  }

  async #requireOpen(rows: Rows, id: unknown): Promise<void> {
    const item = typeof id === "string" ? await rows.get(items, id) : undefined;
    if (item) this.#requireExposed(item);
  }

  #requireExposed({ job, jobVersion }: Pick<Item, "job" | "jobVersion">): void {
    if (job !== undefined) this.#job(versioned(job, jobVersion));
  }

  #job(kind: unknown): string | JobType | undefined {
    if (typeof kind !== "string") return undefined;
    const same = (one: string): string => one.replace(/@1$/, "");
    const job = this.#exposed.jobs?.find((one) => same(kindOfJob(one)) === same(kind));
    if (job || this.#role === "admin") return job;
    throw new FoldworkError("forbidden", `the job ${quote(kind)} is not exposed to callers`);
  }

  async #enqueued(input: Input): Promise<Input> {
    const job = this.#job(input.job);
    if (typeof job !== "object") return input;
    const checked = async (one: Input): Promise<Input> => {
      requireCheckable(one?.input, `the input of job ${quote(job.name)}`);
      await checkInput(job, one?.input);
      return withRetry(job, one);
    };
    if (!Array.isArray(input.jobs)) return checked(input);
    const jobs: Input[] = [];
    for (const [index, one] of input.jobs.entries())
      jobs.push(await checked(one).catch(atEntry(index)));
    return { ...input, jobs };
  }
}

function chosen(
  wanted: readonly unknown[],
  exposed: readonly string[],
  noun: string,
  option: string,
): readonly unknown[] {
  if (wanted.length > 0 && wanted.every((one) => exposed.some((name) => name === one)))
    return wanted;
  const offer =
    exposed.length > 0
      ? `name one of: ${exposed.join(", ")}`
      : `the server lists none in expose.${option}`;
  throw new FoldworkError(
    "forbidden",
    `this caller may claim only for a ${noun} that is exposed; ${offer}`,
  );
}

// Keeps callers with the role `work` away from the application's own work, except for what `expose`
// lists.

import type { Awaitable, EventDefinition, JobType, Role } from "@foldwork/events";
import {
  checkInput,
  EdgeLinked,
  EdgeUnlinked,
  FoldworkError,
  kindOfJob,
  lowestAccepting,
  parseKind,
  propertyOf,
  quote,
  withRetry,
} from "@foldwork/events";
import type { Command, CommandContext, Declaration, Named } from "@foldwork/machines";
import { atEntry, descendants, nameOf } from "@foldwork/machines";
import type { Item, Rows } from "@foldwork/projections";
import { attempts, bindings, isLive, items, runs as runRows } from "@foldwork/projections";
import { requireCheckable } from "./bounds.ts";
import type { Caller } from "./rights.ts";

/**
 * The parts of your application that outside callers may use. An admin may also use any job, task,
 * handler and projection.
 */
export interface Exposed {
  /** Your commands. Each is offered as `commands.NAME`, to the roles that have its `right`. */
  readonly commands?: readonly Command[];
  /**
   * The jobs that may be enqueued, claimed, signalled and linked. If a job is listed by its
   * definition, its input is validated. A name without a version stands for every version.
   */
  readonly jobs?: readonly (string | JobType)[];
  /** The backends whose outbox tasks may be enqueued and claimed. */
  readonly outbox?: readonly string[];
  /**
   * The names of the runs that callers may claim, and whose attempts they may prepare and settle.
   */
  readonly runs?: readonly string[];
  /** Whether a caller may use `attention.act` on a binding that targets that caller. */
  readonly attention?: boolean;
  /** The schedules' handlers whose occurrences may be claimed. */
  readonly handlers?: readonly string[];
  /** The projections that may be read, or their names. */
  readonly projections?: readonly Named[];
  /** The events that may be appended, with the role `work` or `admin`. */
  readonly events?: readonly EventDefinition[];
}

export function isExposed({ projections = [] }: Exposed, projection: string): boolean {
  return projections.some((one) => nameOf(one) === projection);
}

type Input = Record<string, unknown>;

export class Exposure {
  readonly #exposed: Exposed;
  readonly #role: Role | undefined;
  readonly #name: string | undefined;

  constructor(exposed: Exposed, { name, role }: Caller) {
    this.#name = name;
    this.#exposed = exposed;
    this.#role = role;
  }

  /**
   * Runs before the lock is taken. Rejects a claim or an enqueue of work that is not exposed, and
   * applies a job's definition. Returns the input to use.
   */
  async admit({ name, kind, exposure }: Declaration, input: Input): Promise<Input> {
    if (kind === "query" || !exposure) return input;
    if (exposure === "newJobs") return this.#enqueued(input);
    if (exposure === "usersSchema") requireCheckable(input, name);
    if (this.#role === "admin") return input;
    const { outbox = [], handlers = [], runs = [] } = this.#exposed;
    switch (exposure) {
      case "newTask":
        requireCheckable(input, name);
        requireListed([propertyOf(input.target, "backend")], outbox, "backend", "outbox");
        return input;
      case "jobNames":
        for (const job of [input.jobs].flat()) this.#versions(job, 1);
        return input;
      case "backend": {
        const { backend = outbox.length === 1 ? outbox[0] : undefined } = input;
        return { ...input, backend: requireListed([backend], outbox, "backend", "outbox")[0] };
      }
      case "runNames":
        return {
          ...input,
          names: requireListed([input.names ?? runs].flat(), runs, "run", "runs"),
        };
      case "handlers": {
        const wanted = [input.handlers ?? handlers].flat();
        return { ...input, handlers: requireListed(wanted, handlers, "handler", "handlers") };
      }
      default:
        return input;
    }
  }

  /**
   * Runs a command under the lock, and throws if it changes a job, run or binding that the caller
   * may not use.
   */
  async guard<T>(
    { rows, events }: CommandContext,
    { subject }: Declaration,
    input: Input,
    run: () => Awaitable<T>,
  ): Promise<T> {
    if (this.#role !== "work") return run();
    if (subject === "item") await this.#requireOpen(rows, input.id);
    if (subject === "run") await this.#requireOpenRun(rows, input);
    if (subject === "binding") await this.#requireOwnBinding(rows, input);
    const after = rows.source.head;
    const result = await run();
    // The events show each changed edge, whichever command or field changed it.
    const types = [EdgeLinked.type, EdgeUnlinked.type];
    for await (const event of events({ types, after, through: rows.source.head })) {
      if (!EdgeLinked.is(event) && !EdgeUnlinked.is(event)) continue;
      await this.#requireOpen(rows, event.data.to);
      // Blocking an item also blocks its descendants, so they must be exposed too.
      const { kind, from, to } = event.data;
      if (kind === "blocks" || kind === "parent")
        for await (const item of descendants(
          rows,
          kind === "blocks" ? to : from,
          "namespace",
          undefined,
        ))
          if (item && isLive(item)) this.#requireExposed(item);
      // Being a blocker does not change a job, so the blocker need not be exposed.
      if (kind !== "blocks") await this.#requireOpen(rows, from);
    }
    return result;
  }

  /** Rejects a telemetry report on a job that is not exposed. */
  async admitReport(rows: Rows, { subject }: Input): Promise<void> {
    if (this.#role === "work") await this.#requireOpen(rows, subject);
  }

  async #requireOpenRun(rows: Rows, { id, dispatchId }: Input): Promise<void> {
    const attempt = typeof dispatchId === "string" && (await rows.get(attempts, dispatchId));
    const runId = attempt ? attempt.run : id;
    const run = typeof runId === "string" && (await rows.get(runRows, runId));
    if (run) requireListed([run.name], this.#exposed.runs ?? [], "run", "runs");
  }

  async #requireOwnBinding(rows: Rows, { bindingId }: Input): Promise<void> {
    if (!this.#exposed.attention)
      throw new FoldworkError("forbidden", "attention.act is not exposed; see expose.attention");
    const binding = typeof bindingId === "string" && (await rows.get(bindings, bindingId));
    if (!binding) return;
    if (binding.target !== this.#name)
      throw new FoldworkError(
        "forbidden",
        `the target of binding ${quote(bindingId)} is not ${quote(this.#name)}`,
      );
    await this.#requireOpen(rows, binding.itemId);
  }

  async #requireOpen(rows: Rows, id: unknown): Promise<void> {
    const item = typeof id === "string" ? await rows.get(items, id) : undefined;
    if (item) this.#requireExposed(item);
  }

  #requireExposed({ job, jobVersion = 1, anyVersion }: Item): void {
    this.#versions(job, anyVersion ? undefined : jobVersion);
  }

  /**
   * Returns the exposed jobs that match a name, and throws if none does, unless the caller is an
   * admin. A name without a version means version `bare`, or every version if that is undefined.
   */
  #versions(kind: unknown, bare?: number): (string | JobType)[] {
    if (typeof kind !== "string") return [];
    const { name, version = bare } = parseKind(kind);
    const matches = (this.#exposed.jobs ?? []).filter((one) => {
      const exposed = parseKind(kindOfJob(one));
      return (
        exposed.name === name && (version === undefined || (exposed.version ?? version) === version)
      );
    });
    if (matches.length > 0 || this.#role === "admin") return matches;
    const shown = version === undefined || version === 1 ? name : `${name}@${version}`;
    throw new FoldworkError("forbidden", `the job ${quote(shown)} is not exposed to callers`);
  }

  /**
   * Resolves an enqueue's job version, validates its input and applies the job's retry policy. A
   * name without a version gets the lowest exposed version that accepts the input, or a batch's
   * first input.
   */
  async #enqueued(input: Input): Promise<Input> {
    const matches = this.#versions(input.job);
    const definitions = matches.filter((one) => typeof one !== "string");
    const first: unknown = propertyOf(Array.isArray(input.jobs) ? input.jobs[0] : input, "input");
    if (definitions.length > 0) requireCheckable(first, `the input of job ${quote(input.job)}`);
    const choice = definitions.length > 1 ? await lowestAccepting(definitions, first) : undefined;
    const job = choice?.job ?? definitions[0];
    if (!job) {
      const [lowest] = matches
        .map((one) => parseKind(kindOfJob(one)))
        .sort((a, b) => (a.version ?? 0) - (b.version ?? 0));
      return lowest?.version ? { ...input, job: `${lowest.name}@${lowest.version}` } : input;
    }
    const checked = async (one: Input): Promise<Input> => {
      requireCheckable(one?.input, `the input of job ${quote(job.name)}`);
      await checkInput(job, one?.input);
      return withRetry(job, one);
    };
    if (!Array.isArray(input.jobs)) return { ...(await checked(input)), job: kindOfJob(job) };
    const jobs: Input[] = [];
    for (const [index, one] of input.jobs.entries())
      jobs.push(await checked(one).catch(atEntry(index)));
    return { ...input, job: kindOfJob(job), jobs };
  }
}

function requireListed(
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
    `this caller may use only a ${noun} that is exposed; ${offer}`,
  );
}

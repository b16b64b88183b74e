// Forgets a person: finds the events and jobs of a subject in a realm, and redacts them. Subjects are
// worked out from the stored data, so old events are found too, and the log never holds the subject.

import {
  checkInput,
  ItemCreated,
  ItemUpdated,
  isBuiltInType,
  JobRestated,
  type Json,
  lowestAccepting,
  parseKind,
  propertiesOf,
  propertyOf,
  RequestRecorded,
  ScheduleCreated,
  ScheduleUpdated,
  type Scope,
  storeScope,
  upcastEvent,
  validateNow,
} from "@foldwork/events";
import { items, rowId } from "@foldwork/projections";
import { z } from "zod";
import { runLong } from "../admin/long.ts";
import { decodeForFold } from "../log/codec.ts";
import { findMisfit } from "../log/misfit.ts";
import { only, readEach, readPages } from "../log/read.ts";
import { readRows } from "../read/reads.ts";
import type { Runtime } from "../runtime.ts";
import type { StoredEvent } from "../store/port.ts";
import type { Host } from "../write/host.ts";
import { forgetOptions } from "./forgetting.ts";
import { stillLive } from "./live.ts";
import { type RedactOptions, runRedaction } from "./redact.ts";
import type { RedactReport, Request } from "./redaction.ts";
import { resultOf } from "./results.ts";

/** The options of `forget`. */
export interface ForgetSubjectOptions extends Omit<RedactOptions, "streams" | "seqs"> {
  /** What the `subject` functions of your events and jobs give for this person. */
  readonly subject: string;
}

/** What `forget` did, or would do. */
export interface ForgetReport extends RedactReport {
  /** What the realm holds that may be about this subject, and could not be looked into. */
  readonly unreached: readonly Unreached[];
}

interface Unreached {
  readonly kind: "event" | "job" | "item";
  /** The event's type, the job's name, or the plain item's stream. */
  readonly name: string;
  readonly count: number;
  readonly why: string;
}

const subjectOptions = forgetOptions.extend({
  subject: z.string().min(1).max(1000),
  cancelLive: z.boolean().default(false),
  scrub: z.boolean().default(true),
});

/** The record of a redaction lists its streams and seqs, and must fit in an event. */
const maxSelections = 2000;

export async function forget(host: Host, given: unknown): Promise<ForgetReport> {
  const { runtime, access } = host;
  const { subject, reason, actor, dryRun, cancelLive, scrub, ...long } = validateNow(
    subjectOptions,
    given,
    "forget",
  );
  const { realm } = access.scope;
  return runLong(runtime, long.signal, async (signal) => {
    const search = new SubjectSearch(runtime, realm, subject);
    const through = await runtime.connection.head();
    for await (const page of readPages(runtime.connection, { realm, after: 0, through })) {
      signal.throwIfAborted();
      for (const event of page.events) await search.add(event);
      long.onProgress?.({ done: page.through, total: through });
    }
    const wide = { realm: storeScope.realm, types: [RequestRecorded.type], after: 0, through };
    for await (const event of readEach(runtime.connection, wide)) await search.add(event);
    // With nothing found, one empty redaction still ends what an interrupted run left undone.
    const found =
      search.found.size > 0 ? search.found.values() : [{ ...access.scope, selections: [] }];
    const requests = [...found].flatMap(({ realm, namespace, selections }) => {
      const all = [...selections];
      return Array.from(
        { length: Math.ceil(all.length / maxSelections) || 1 },
        (_, at): Request => {
          const some = all.slice(at * maxSelections, (at + 1) * maxSelections);
          const [streams, seqs] = [
            some.filter((one) => typeof one === "string"),
            some.filter((one) => typeof one === "number"),
          ];
          return { realm, namespace, streams, seqs, reason, actor, scrub };
        },
      );
    });
    const runAll = async (options: { dryRun: boolean }): Promise<RedactReport> => {
      const reports: RedactReport[] = [];
      for (const request of requests)
        reports.push(await runRedaction(host, request, { ...options, cancelLive, signal }));
      return reports.reduce(combined);
    };
    const planned = await runAll({ dryRun: true });
    if (!dryRun && planned.live.length > 0 && !cancelLive) throw stillLive(planned.live);
    return {
      ...(dryRun ? planned : await runAll({ dryRun })),
      unreached: [...search.unreached.values()],
    };
  });
}

function combined(earlier: RedactReport, later: RedactReport): RedactReport {
  const waiting = [...(earlier.waiting ?? []), ...(later.waiting ?? [])];
  return {
    ...later,
    events: earlier.events + later.events,
    copies: earlier.copies + later.copies,
    live: [...earlier.live, ...later.live],
    dropped: [...new Set([...earlier.dropped, ...later.dropped])],
    ...(waiting.length > 0 && { waiting }),
  };
}

const withInput = new Set<string>([ItemCreated.type, ItemUpdated.type, JobRestated.type]);

class SubjectSearch {
  /** The streams and the `seq`s to redact, by scope. */
  readonly found = new Map<string, Scope & { selections: Set<string | number> }>();
  readonly unreached = new Map<string, Unreached>();
  /** The subject's events so far, including those on the streams of its jobs. */
  readonly #seqs = new Set<number>();
  readonly #runtime: Runtime;
  readonly #realm: string;
  readonly #subject: string;

  constructor(runtime: Runtime, realm: string, subject: string) {
    this.#realm = realm;
    this.#runtime = runtime;
    this.#subject = subject;
  }

  async add(stored: StoredEvent): Promise<void> {
    const { type, stream, cause } = stored;
    if (this.found.get(rowId(stored, ""))?.selections.has(stream)) this.#seqs.add(stored.seq);
    if (type === ItemCreated.type && cause !== null && this.#seqs.has(cause))
      await this.#noteItem(stored);
    if (!isBuiltInType(type)) return this.#addUsersEvent(stored);
    if (/^record\..+\.created$/.test(type))
      return this.#note("event", type, "records have no subject; redact their streams");
    if (type === RequestRecorded.type)
      return this.#addResult(stored, await resultOf(this.#runtime.connection, stored));
    if (type === ScheduleCreated.type || type === ScheduleUpdated.type) {
      const { data } = decodeForFold(stored);
      const { kind, name, input } = propertiesOf(
        propertyOf(propertyOf(data, "changes") ?? data, "target"),
      );
      if (kind === "job") await this.#addJob(stored, parseKind(String(name)).name, input);
    } else if (withInput.has(type)) await this.#addInput(stored);
  }

  async #addUsersEvent(stored: StoredEvent): Promise<void> {
    const definition = this.#runtime.eventRegistry.definitionOf(stored.type);
    if (!definition)
      return this.#note("event", stored.type, "it has no definition; pass one in events");
    if (definition.subject)
      return this.#ask(stored, "event", stored.type, stored.seq, async () => {
        const event = decodeForFold(stored);
        const subject = definition.subject?.(upcastEvent(definition, event).data);
        // Data of an older shape may lack the field that names its subject.
        const misfit =
          (subject === undefined || subject === null) &&
          (await findMisfit(this.#runtime.connection, definition, event));
        if (misfit) throw misfit;
        return subject;
      });
    if (definition.redact !== "keep")
      this.#note("event", stored.type, 'it has no subject; give it one, or redact: "keep"');
  }

  /** A plain item has no subject, and one that the subject's work created may be about anything. */
  async #noteItem(stored: StoredEvent): Promise<void> {
    const { job, caller } = propertiesOf(decodeForFold(stored).data);
    if (job === undefined && caller === undefined && !(await this.#isRedacted(stored)))
      this.#note(
        "item",
        stored.stream,
        "the subject's work created it; redact it if it is about them",
      );
  }

  async #isRedacted({ seq }: StoredEvent): Promise<boolean> {
    return (await this.#runtime.connection.stubs(only(seq))).length > 0;
  }

  /** A request's result may outlive a job that it holds. The redaction of a job that is still there finds that copy itself. */
  async #addResult(stored: StoredEvent, part: Json | undefined): Promise<void> {
    if (typeof part !== "object" || part === null) return;
    const { id, realm, namespace, job, input, createdAt, caller } = propertiesOf(part);
    if (realm !== this.#realm || typeof namespace !== "string" || typeof job !== "string") {
      for (const inner of Object.values(part)) await this.#addResult(stored, inner);
      return;
    }
    const access = { scope: { realm: this.#realm, namespace }, root: false };
    const kept = await readRows(this.#runtime, access, (rows) => rows.get(items, String(id)));
    if (kept?.createdAt !== createdAt) await this.#addJob(stored, job, input, caller !== undefined);
  }

  /** An event that changes a job's input may not name the job, which the row then does. */
  async #addInput(stored: StoredEvent): Promise<void> {
    const {
      id,
      job,
      caller,
      changes,
      input = propertyOf(changes, "input"),
    } = propertiesOf(decodeForFold(stored).data);
    if (input === undefined) return;
    const access = { scope: { realm: stored.realm, namespace: stored.namespace }, root: false };
    const name =
      stored.type === ItemCreated.type
        ? job
        : (job ??
          (await readRows(this.#runtime, access, (rows) => rows.get(items, String(id))))?.job);
    if (typeof name === "string") await this.#addJob(stored, name, input, caller !== undefined);
  }

  /** Any version of the job may name the subject. An input that a schema now refuses is tried as it is stored. */
  async #addJob(stored: StoredEvent, name: string, input: unknown, isChild = false): Promise<void> {
    if (input === undefined || input === null) return;
    const versions = this.#runtime.jobs.filter((job) => job.name === name);
    const knowing = versions.filter(({ subject }) => subject);
    // A step's child is redacted with its workflow.
    if (knowing.length === 0 && isChild) return;
    if (knowing.length === 0)
      return this.#note(
        "job",
        name,
        versions.length > 0 ? "it has no subject" : "it has no definition; pass one in jobs",
      );
    const { job: accepting } = await lowestAccepting(knowing, input);
    await this.#ask(stored, "job", name, stored.stream, async () => {
      if (accepting)
        return accepting.subject?.(await checkInput(accepting, structuredClone(input)));
      const subject = knowing[0]?.subject?.(input);
      if (subject === undefined) throw new Error("no version accepts the input");
      return subject;
    });
  }

  async #ask(
    stored: StoredEvent,
    kind: Unreached["kind"],
    name: string,
    selection: string | number,
    subjectOf: () => unknown,
  ): Promise<void> {
    try {
      const subject = await subjectOf();
      if (subject === undefined || subject === null || String(subject) !== this.#subject) return;
      const { realm, namespace } = stored;
      const found = this.found.get(rowId(stored, "")) ?? {
        realm,
        namespace,
        selections: new Set(),
      };
      found.selections.add(selection);
      this.#seqs.add(stored.seq);
      this.found.set(rowId(stored, ""), found);
    } catch {
      // What a redaction leaves need not have a subject any more.
      if (!(await this.#isRedacted(stored)))
        this.#note(kind, name, "its subject could not be worked out from the stored data");
    }
  }

  #note(kind: Unreached["kind"], name: string, why: string): void {
    const key = JSON.stringify([kind, name, why]);
    this.unreached.set(key, { kind, name, count: (this.unreached.get(key)?.count ?? 0) + 1, why });
  }
}

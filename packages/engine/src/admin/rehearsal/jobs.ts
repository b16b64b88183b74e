// Checks the live jobs and the schedules of every realm against the new code's jobs.
import type { Json, Scope } from "@foldwork/events";
import {
  checkInput,
  defaultScope,
  kindOfJob,
  limits,
  liveStatuses,
  messageOf,
  parseKind,
  quote,
  schemaOfSignal,
  validate,
} from "@foldwork/events";
import { stepsSince } from "@foldwork/machines";
import type { Item, JobStep, Rows } from "@foldwork/projections";
import {
  agendas,
  countRealms,
  items,
  jobSignals,
  scanRealms,
  schedules,
} from "@foldwork/projections";
import { withDefaults } from "../../jobs/defaults.ts";
import type { Job } from "../../jobs/define.ts";
import type { Versions } from "../../jobs/queue.ts";
import { versionsOf } from "../../jobs/queue.ts";
import type { Finding } from "../../jobs/workflow/dry-pass.ts";
import { DryPass } from "../../jobs/workflow/dry-pass.ts";
import { counted, ProblemList } from "./report.ts";

/** How many jobs are replayed together. */
const pageSize = 100;

/** A job or a schedule, as far as it names a job. `version` is absent if any will do. */
interface Reference {
  readonly noun: "live job" | "schedule";
  readonly scope: Scope;
  readonly id: string;
  readonly name: string;
  readonly version: number | undefined;
  readonly input: Json | undefined;
}

const keepOldVersion =
  "raise the job's version, and keep the old definition until its jobs have ended";

/** What each finding means for the jobs, and how to avoid it. */
const consequences: Record<Finding["kind"], (finding: Finding) => string> = {
  new_step: ({ step, detail }) =>
    `would run step ${quote(step)} after passing that point${detail === undefined ? "" : `, where ${quote(detail)} is recorded, so a renamed step would run twice`}; keep the old name, guard a new step with step.patched, or ${keepOldVersion}`,
  step_changed: ({ detail }) => `would fail: ${detail}, or ${keepOldVersion}`,
  undo_lost: ({ step }) =>
    `could no longer undo step ${quote(step)}, and would be blocked for repair after a failure; keep the step with its undo, or ${keepOldVersion}`,
  workflow_throws: ({ detail }) =>
    `would fail on the recorded steps (${detail}); make the function accept the old results, or ${keepOldVersion}`,
};

/** Says where the first of a problem's ids is, unless that is the default scope. */
function firstIn({ realm, namespace }: Scope): string {
  return realm === defaultScope.realm && namespace === defaultScope.namespace
    ? ""
    : ` (the first in realm ${quote(realm)}, namespace ${quote(namespace)})`;
}

export class JobRehearsal {
  readonly problems = new ProblemList();
  checked = 0;
  readonly #versions: Versions;

  constructor(jobs: readonly Job[]) {
    this.#versions = jobs.length > 0 ? versionsOf(jobs) : new Map();
  }

  /** `rows` reads one snapshot. `onPage` gets the share of the live items that has been read, and may throw to stop. */
  async run(rows: Rows, onPage: (share: number) => void): Promise<void> {
    const selections = liveStatuses.map(
      (status) => ({ index: "status", equals: [status], reach: "store" }) as const,
    );
    let [read, total] = [0, 0];
    for (const selection of selections) total += await countRealms(rows, items, selection);
    const page: { item: Item; steps: JobStep[] }[] = [];
    let bytes = 0;
    const checkPage = async (): Promise<void> => {
      await Promise.all(
        page.splice(0).map(({ item, steps }) => this.#checkJob(item, steps, rows.within(item))),
      );
      bytes = 0;
      onPage(read / Math.max(1, total));
    };
    for (const selection of selections) {
      for await (const { row: item, ...hit } of scanRealms(rows, items, selection)) {
        if (item.job !== undefined)
          page.push({ item, steps: await stepsSince(rows.within(item), item.id) });
        bytes += hit.bytes + (item.journal?.bytes ?? 0) + (item.journal?.steps ?? 0) * 500;
        if (++read % pageSize === 0 || bytes >= limits.pageBytes) await checkPage();
      }
    }
    await checkPage();
    for (const phase of ["active", "paused"]) {
      for await (const { row } of scanRealms(rows, schedules, {
        index: "status",
        equals: [phase],
        reach: "store",
      })) {
        const { id, target } = row;
        if (target.kind !== "job") continue;
        const agenda = await rows.within(row).get(agendas, id);
        if (phase === "active" && agenda?.unplanned === null && agenda.live.length === 0) continue;
        await this.#resolve({
          noun: "schedule",
          scope: row,
          id,
          ...parseKind(target.name),
          input: target.input,
        });
      }
    }
  }

  async #checkJob(item: Item, steps: readonly JobStep[], rows: Rows): Promise<void> {
    // A declined job already waits for a version that accepts it.
    if (item.declined !== undefined) return;
    const { id, job: name = "", anyVersion, jobVersion = 1, defaults } = item;
    this.checked++;
    const found = await this.#resolve({
      noun: "live job",
      scope: item,
      id,
      name,
      version: anyVersion ? undefined : jobVersion,
      input: item.input,
    });
    if (found?.job.signals) await this.#checkSignals(found.job, item, rows);
    // A job with no steps may do its work anywhere in its function, so that is never called.
    if (!found || steps.every(({ kind }) => kind === "patched")) return;
    const { job, input } = found;
    for (const finding of await new DryPass(item, steps, rows.now).run(
      job,
      withDefaults(input, defaults),
    )) {
      const { kind, step } = finding;
      this.problems.add(
        { kind, name, step },
        String(job.version),
        id,
        (count) =>
          `${counted(count, "live job")} of ${quote(kindOfJob(job))}${firstIn(item)} ${consequences[kind](finding)}`,
      );
    }
  }

  /** Checks the signals that the job has been sent, and has not yet taken. */
  async #checkSignals(job: Job, item: Item, rows: Rows): Promise<void> {
    for await (const { key, row } of rows.scan(jobSignals, { equals: [item.id] })) {
      try {
        const schema = schemaOfSignal(job, key[1]);
        if (schema) await validate(schema, row.payload, `the signal ${quote(key[1])}`);
      } catch (error) {
        return this.problems.add(
          { kind: "signal_invalid", name: job.name },
          String(job.version),
          item.id,
          (count) =>
            `${counted(count, "live job")} of ${quote(kindOfJob(job))}${firstIn(item)} could not take a signal that is waiting: ${messageOf(error)}; keep accepting it, or ${keepOldVersion}`,
        );
      }
    }
  }

  /** Returns the definition that would run, with the parsed input. Records a problem if there is none. */
  async #resolve({
    noun,
    scope,
    id,
    name,
    version,
    input,
  }: Reference): Promise<{ job: Job; input: unknown } | undefined> {
    const kind = quote(version === undefined ? name : `${name}@${version}`);
    const subject = `${noun} ${version}`;
    const candidates = (this.#versions.get(name) ?? []).filter(
      (job) => job.version === (version ?? job.version),
    );
    let refusal: unknown;
    for (const job of candidates.toSorted((a, b) => a.version - b.version)) {
      try {
        return { job, input: await checkInput(job, structuredClone(input)) };
      } catch (error) {
        refusal ??= error;
      }
    }
    const remedy = noun === "schedule" ? "update the target first" : "cancel its jobs first";
    if (candidates.length === 0)
      this.problems.add(
        { kind: "no_definition", name },
        subject,
        id,
        (count) =>
          `${counted(count, noun)} of ${kind}${firstIn(scope)} would wait for ever, since \`jobs\` has no such definition; keep it, or ${remedy}`,
      );
    else
      this.problems.add(
        { kind: "input_invalid", name },
        subject,
        id,
        (count) =>
          `${counted(count, noun)} of ${kind}${firstIn(scope)} would not run: ${messageOf(refusal)}; let the schema accept the old input, or ${noun === "schedule" ? remedy : keepOldVersion}`,
      );
    return undefined;
  }
}

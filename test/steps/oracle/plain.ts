// Runs a workflow as an ordinary async function in memory, with plain promises and a fake clock.
// It shares no code with the engine, and has no journal, replay or worker. Where the engine has to
// work out that a wait has lost a race, this is simply told.

import { setImmediate as nextTurn } from "node:timers/promises";
import { child, flow } from "./programs.ts";

class Retryable extends Error {}
const never = () => new Promise(() => {});

/** Gives the outcome, the effects that stand, the signals seen and left, and whether two things fell due at once. */
export async function runPlainly({ body, rounds, signals }) {
  let now = 0;
  const [timers, tasks, waits, mailbox, coming, seen] = [[], [], [], [], [...signals], new Set()];
  const effects = new Set();
  /** By each promise, the wait behind it. */
  const waitOf = new Map();

  /** A job or a branch. When it is stopped, its steps never end. */
  const scope = (outer?) => {
    const made = { isOver: false, undoable: [], inner: [] };
    outer?.inner.push(made);
    return made;
  };
  function end(ended, { undo }) {
    if (ended.isOver) return;
    ended.isOver = true;
    if (undo) for (const label of ended.undoable) effects.delete(label);
    for (const inner of ended.inner) end(inner, { undo: true });
  }
  const inScope = (within, start) =>
    new Promise((resolve, reject) => {
      const unlessOver = (settle) => (value) => within.isOver || settle(value);
      if (!within.isOver) start(unlessOver(resolve), unlessOver(reject));
    });
  const failure = (cause) => new Error("a step failed", { cause });

  function stepsIn(within, job = within) {
    return {
      run: (_, code) =>
        inScope(within, (resolve, reject) =>
          tasks.push(async () => {
            for (let attempt = 1; !within.isOver; attempt++) {
              try {
                return resolve(await code({ key: within, attempt }));
              } catch (error) {
                if (!(error instanceof Retryable)) return reject(failure(error));
              }
            }
          }),
        ),
      sleep: (_, ms) =>
        inScope(within, (resolve) => timers.push({ at: now + ms, within, fire: resolve })),
      waitFor(name, { signalName = name, timeoutMs = undefined } = {}) {
        const wait = { signalName, within, races: [], isDone: false, finish: undefined };
        const promise = inScope(within, (resolve) => {
          wait.finish = (payload?) => {
            wait.isDone = true;
            resolve(payload);
          };
          waits.unshift(wait);
          if (timeoutMs) timers.push({ at: now + timeoutMs, within, fire: () => wait.finish() });
        });
        waitOf.set(promise, wait);
        return promise;
      },

      call: (_, __, input) =>
        inScope(within, (resolve, reject) =>
          runJob(child, input, scope(within)).then(resolve, (error) =>
            reject(failure(error.cause)),
          ),
        ),
      race(branches) {
        const scopes = Object.keys(branches).map(() => scope(within));
        const ran = Object.entries(branches).map(async ([name, code], at) => {
          const [result] = await Promise.allSettled([code(stepsIn(scopes[at], job))]);
          return { name, result, won: scopes[at] };
        });
        return inScope(within, (resolve, reject) =>
          Promise.race(ran).then(({ name, result, won }) => {
            for (const other of scopes) if (other !== won) end(other, { undo: true });
            within.undoable.push(...won.undoable.splice(0));
            if (result.status === "fulfilled") resolve({ name, value: result.value });
            else reject(result.reason);
          }),
        );
      },
      continueAsNew(input) {
        job.continued(input);
        return never();
      },
    };
  }

  const racing = (combine) => (contenders) => {
    const race = { isDecided: false };
    for (const contender of contenders) waitOf.get(contender)?.races.push(race);
    return combine(contenders).finally(() => Object.assign(race, { isDecided: true }));
  };
  const world = {
    RetryableError: Retryable,
    FinalError: Error,
    race: racing((all) => Promise.race(all)),
    any: racing((all) => Promise.any(all)),
    mapped(promise, map) {
      const mapped = promise.then(map);
      waitOf.set(mapped, waitOf.get(promise));
      return mapped;
    },
    see: (value) => typeof value === "string" && value.startsWith("signal ") && seen.add(value),
    outside: {
      apply(within, { label, undo }) {
        effects.add(label);
        if (undo) within.undoable.push(label);
        return label;
      },
    },
  };

  async function runJob(code, input, job) {
    const continued = new Promise((resolve) =>
      Object.assign(job, { continued: (next) => resolve({ next }) }),
    );
    try {
      const ending = await Promise.race([
        continued,
        code(input, { ...world, step: stepsIn(job) }).then((result) => ({ result })),
      ]);
      end(job, { undo: false });
      return "next" in ending ? runJob(code, ending.next, scope()) : ending.result;
    } catch (error) {
      end(job, { undo: true });
      throw error;
    }
  }

  const outcome = { status: "open" };
  let hasTie = false;
  runJob(flow, { body, rounds }, scope()).then(
    (output) => Object.assign(outcome, { status: "completed", output }),
    () => Object.assign(outcome, { status: "failed" }),
  );
  const listens = ({ isDone, within, races }) =>
    !isDone && !within.isOver && (races.length === 0 || races.some(({ isDecided }) => !isDecided));
  for (;;) {
    while (coming[0]?.at <= now) mailbox.push(coming.shift());
    await nextTurn();
    if (outcome.status !== "open") break;
    const waitFor = ({ name }) => waits.find((wait) => wait.signalName === name && listens(wait));
    const at = mailbox.findIndex(waitFor);
    const [timer, second] = timers
      .filter(({ within }) => !within.isOver)
      .sort((a, b) => a.at - b.at);
    if (at >= 0) waitFor(mailbox[at]).finish(mailbox.splice(at, 1)[0].payload);
    else if (tasks.length > 0) await tasks.shift()();
    else if (timer && !(coming[0]?.at < timer.at)) {
      hasTie ||= timer.at === second?.at || timer.at === coming[0]?.at;
      now = timer.at;
      timers.splice(timers.indexOf(timer), 1)[0].fire();
    } else if (coming.length > 0) now = coming[0].at;
    else break;
  }
  const left = mailbox.map(({ payload }) => payload);
  return {
    outcome,
    effects: [...effects].sort(),
    seen: [...seen].sort(),
    left: left.sort(),
    hasTie,
  };
}

// Random workflows as data, and the async function that runs one. The engine and the oracle run
// the same function, each with a `step` of its own.
//
// A program's outcome must not hang on the order of things that take no time. So branches that run
// side by side listen to signals of their own, and whatever could tie begins or ends with a sleep.

const unit = 10_000;
export const signalNames = ["a", "b"];

/** With `timeless`, no outcome depends on a signal or on when a step began. */
export function randomProgram(dice, { timeless = false } = {}) {
  const { pick, odds, upTo } = dice;
  const channels = new Set(["cancel"]);
  let count = 0;
  const span = () => (1 + upTo(3000)) * unit;
  const node = (kind, fields = {}) => ({ kind, name: `${kind} ${++count}`, ...fields });
  const some = (least, make) => Array.from({ length: least + upTo(1) }, (_, at) => make(at));

  const effect = (at) =>
    node("effect", {
      mutating: odds(0.5),
      undo: at.mayLose || odds(0.6),
      busy: pick(0, 0, 0, 1, 2),
      code: odds(0.15)
        ? pick("declined", "declined", "broken", ...(at.mayBeDown ? ["down", "down"] : []))
        : undefined,
    });
  const sleep = () => node("sleep", { ms: span() });
  const wait = (at, name = pick(...signalNames)) => {
    channels.add(at.channel + name);
    return node("wait", {
      signal: at.channel + name,
      ms: odds(0.6) ? span() : undefined,
      mapped: odds(0.3),
    });
  };
  const call = (at) => {
    const inner = { ...at, isChild: true, mayLose: false, depth: at.depth + 1 };
    const parts = [
      sleep(),
      effect(inner),
      at.isChild || odds(0.7) ? sleep() : call(inner),
      effect(inner),
    ];
    return node("call", { hasId: odds(0.4), body: node("sequence", { parts }) });
  };
  const contenders = (at) => [
    ...signalNames.filter(() => odds(0.7)).map((name) => wait(at, name)),
    ...some(1, () =>
      pick(
        sleep,
        sleep,
        () => call(at),
        () => node("sequence", { parts: [sleep()] }),
        () => node("instant"),
      )(),
    ),
  ];

  function any(at) {
    const inner = { ...at, depth: at.depth + 1 };
    const beside = (index) => ({ ...inner, channel: `${at.channel}${count}.${index}/` });
    const leaves = [effect, effect, effect, sleep, call, ...(timeless ? [] : [wait])];
    const groups = [
      () => node("sequence", { parts: some(2, () => any(inner)) }),
      () =>
        node("allSettled", { rethrows: odds(0.5), parts: some(2, (index) => any(beside(index))) }),
      () => node("catch", { parts: [any(inner), any(inner)] }),
    ];
    const races = [
      () => node("race", { parts: contenders(at) }),
      () =>
        node("any", { parts: [...contenders(at), node("effect", { code: "declined", busy: 0 })] }),
      () => {
        const withCancel = at.channel === "" && odds(0.6);
        return node("loop", {
          turns: 2 + upTo(2),
          withCancel,
          parts: contenders(at),
          body: pick(effect, sleep)(at),
        });
      },
      () => {
        const branch = (index) =>
          node("sequence", { parts: [any({ ...beside(index), mayLose: true }), sleep()] });
        return node("branches", { parts: [...some(1, branch), wait(at)] });
      },
    ];
    const isGroup = at.depth === 0 || (at.depth < 3 && odds(0.5));
    return pick(...(isGroup ? [...groups, ...(timeless ? [] : [...races, ...races])] : leaves))(at);
  }

  const top = { depth: 0, channel: "", mayBeDown: timeless };
  const body = node("sequence", { parts: [any(top), any(top)] });
  const signals = [...channels].flatMap((name) =>
    some(name === "cancel" ? 0 : 1, () => (odds(0.25) ? 0 : span() + upTo(1) * span())).flatMap(
      (at) => (odds(0.3) ? [name, name] : [name]).map((name) => ({ name, at })),
    ),
  );
  signals.sort((a, b) => a.at - b.at);
  return {
    body,
    rounds: pick(1, 1, 2),
    signals: timeless ? [] : signals.map((signal, at) => ({ ...signal, payload: `signal ${at}` })),
  };
}

/**
 * `world` has `step`, the mock service `outside`, the errors to throw, `see` for each signal that
 * the function gets, and `race` and `any`, which are JavaScript's own.
 */
export async function flow({ body, rounds, round = 1, results = [] }, world) {
  let cancel;
  const result = await perform(body, {
    ...world,
    round,
    suffix: "",
    cancel: () => (cancel ??= world.step.waitFor("cancel")),
  });
  const all = [...results, result];
  return round < rounds
    ? world.step.continueAsNew({ body, rounds, round: round + 1, results: all })
    : all;
}

export function child({ body, round, suffix }, world) {
  return perform(body, { ...world, round, suffix });
}

const codeOf = (error) => error.cause?.code;

function perform(node, world) {
  const { step, outside, round, suffix } = world;
  const { parts, ms } = node;
  const name = node.name + suffix;
  const each = (inner = world) => parts.map((part) => perform(part, inner));
  const seen = (value) => {
    world.see(value?.payload ?? value, name);
    return value ?? "late";
  };
  const kinds = {
    effect() {
      const label = `${name} of round ${round}`;
      const code = ({ key, attempt }) => {
        if (attempt <= node.busy) throw new world.RetryableError("busy");
        if (node.code && (node.code !== "down" || outside.isDown))
          throw Object.assign(new world.FinalError("refused"), { code: node.code });
        return outside.apply(key, { ...node, label, round, job: world.id });
      };
      return step.run(name, code, {
        retry: { maxAttempts: 5, initialMs: 0 },
        undo: node.undo ? (_, { key }) => outside.undo(key) : undefined,
        ...(node.mutating && { effect: "mutating", recover: outside.recover }),
      });
    },
    instant: () => step.run(name, () => name),
    sleep: () => step.sleep(name, ms).then(() => name),
    wait() {
      const waiting = step.waitFor(name, { signalName: node.signal, timeoutMs: ms });
      return node.mapped ? world.mapped(waiting, (payload) => payload && { payload }) : waiting;
    },
    call: () =>
      step.call(
        name,
        "child",
        { body: node.body, round, suffix },
        { id: node.hasId ? `${world.id} ${name}` : undefined, retry: world.retry },
      ),
    async sequence() {
      const results = [];
      for (const part of parts) results.push(seen(await perform(part, world)));
      return results;
    },
    async allSettled() {
      const results = await Promise.allSettled(each());
      for (const { value } of results) seen(value);
      const errors = results.flatMap(({ reason }) => reason ?? []);
      const error = errors.find((one) => node.rethrows || codeOf(one) === "down");
      if (error) throw errors.find((one) => codeOf(one) === "down") ?? error;
      return results.map(({ value, reason }) => (reason ? `${codeOf(reason)}` : (value ?? "late")));
    },
    async catch() {
      try {
        return seen(await perform(parts[0], world));
      } catch (error) {
        if (codeOf(error) !== "declined") throw error;
        return seen(await perform(parts[1], world));
      }
    },
    race: async () => seen(await world.race(each())),
    any: () => world.any(each()).then(seen, () => "none"),
    async loop() {
      const results = [];
      for (let turn = 1; turn <= node.turns; turn++) {
        const inner = { ...world, suffix: `${suffix} turn ${turn}` };
        const contenders = [...(node.withCancel ? [world.cancel()] : []), ...each(inner)];
        results.push(seen(await world.race(contenders)), await perform(node.body, inner));
      }
      return results;
    },
    async branches() {
      const branches = parts.map((part) => [
        part.name,
        (step) => perform(part, { ...world, step }),
      ]);
      const { name, value } = await step.race(Object.fromEntries(branches));
      return [name, seen(value)];
    },
  };
  return kinds[node.kind]();
}

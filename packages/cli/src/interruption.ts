// How a command that runs until it is stopped learns that it should.

/** Each of these would otherwise end the process on the spot. */
const signals = [
  "SIGINT",
  "SIGTERM",
  "SIGHUP",
  "SIGQUIT",
  "SIGUSR2",
  "SIGALRM",
  "SIGABRT",
  "SIGXCPU",
];
/** One Ctrl-C arrives twice under npm, from the terminal and from npm. */
const echoMs = 1000;

let stopping: AbortController | undefined;

/** Aborts at the first signal, or when nobody reads the output any more. A later signal calls `insist`. */
export function interruption(insist: () => void = () => process.exit(1)): AbortSignal {
  const controller = new AbortController();
  let firstAtMs: number | undefined;
  // A profiler, or Node's own reports, may have given SIGUSR2 a meaning already.
  for (const signal of signals.filter(
    (one) => one !== "SIGUSR2" || process.listenerCount(one) === 0,
  )) {
    process.on(signal, () => {
      firstAtMs ??= performance.now();
      controller.abort();
      if (performance.now() - firstAtMs > echoMs) insist();
    });
  }
  stopping = controller;
  return controller.signal;
}

/** A command that has something to give back does so first. Any other ends here. */
export function stopForLostOutput(): void {
  if (stopping) stopping.abort();
  else process.exit();
}

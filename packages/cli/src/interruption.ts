// Tells a long-running command when to stop.

/** The signals to handle. Each would otherwise end the process immediately. */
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
/**
 * Signals within this time of the first count as one. Under npm, one Ctrl-C arrives twice: from the
 * terminal and from npm.
 */
const debounceMs = 1000;

let stopping: AbortController | undefined;

/**
 * Returns an `AbortSignal` that aborts at the first process signal, or when standard output is
 * closed. A later process signal calls the callback, which exits by default.
 */
export function interruption(onRepeat: () => void = () => process.exit(1)): AbortSignal {
  const controller = new AbortController();
  let firstAtMs: number | undefined;
  // A profiler or Node's diagnostic reports may already be using SIGUSR2.
  for (const signal of signals.filter(
    (one) => one !== "SIGUSR2" || process.listenerCount(one) === 0,
  )) {
    process.on(signal, () => {
      firstAtMs ??= performance.now();
      controller.abort();
      if (performance.now() - firstAtMs > debounceMs) onRepeat();
    });
  }
  stopping = controller;
  return controller.signal;
}

/**
 * Called when standard output is closed. A long-running command shuts down cleanly, so that it can
 * release its work. Any other command exits at once.
 */
export function stopForLostOutput(): void {
  if (stopping) stopping.abort();
  else process.exit();
}

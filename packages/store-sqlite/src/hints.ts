import { watch } from "node:fs";

/**
 * Rechecks stop this long after the last write to the WAL. By then the commit is visible, or else
 * polling will find it.
 */
const recheckWindowMs = 128;

/**
 * Calls `hint` when the WAL changes, and returns a function that stops watching. A change is
 * reported before its commit is visible, since the commit first waits for the disk. So `hint` is
 * called repeatedly after each change, at intervals that grow from 1 ms.
 */
export function watchCommits(path: string, hint: () => void): () => void {
  let timer: NodeJS.Timeout | undefined;
  let quietSince = 0;
  const recheck = (): void => {
    hint();
    const quietMs = performance.now() - quietSince;
    timer = quietMs < recheckWindowMs ? setTimeout(recheck, Math.max(1, quietMs / 2)) : undefined;
  };
  const changed = (): void => {
    const now = performance.now();
    if (timer && now - quietSince < 1) return;
    quietSince = now;
    clearTimeout(timer);
    timer = setTimeout(recheck, 1);
  };
  try {
    const watcher = watch(`${path}-wal`, changed).on("error", () => {});
    return () => {
      watcher.close();
      clearTimeout(timer);
    };
  } catch {
    // The system is out of watches, or the file system has none. Polling still finds new commits.
    return () => {};
  }
}

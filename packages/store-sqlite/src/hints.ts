import { watch } from "node:fs";

/** After this long without a write to the WAL, the commit has shown or the poll will find it. */
const longestRecheckMs = 128;

/**
 * A change to the WAL is reported before its commit is visible, since the commit first waits for
 * the disk. So each is followed by rechecks after 1, 1, 1, 2, 4… ms.
 */
export function watchCommits(path: string, hint: () => void): () => void {
  let timer: NodeJS.Timeout | undefined;
  let quietSince = 0;
  const recheck = (): void => {
    hint();
    const quietMs = performance.now() - quietSince;
    timer = quietMs < longestRecheckMs ? setTimeout(recheck, Math.max(1, quietMs / 2)) : undefined;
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
    // Out of watches, or a file system without them. The poll behind the hints still delivers.
    return () => {};
  }
}

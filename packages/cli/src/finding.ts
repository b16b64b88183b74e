// Finds the store of the repository that a command is run in.

import { existsSync, readFileSync, statSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";

const storeName = "foldwork.db";

/** The store's path, from any folder or worktree. Where there is none yet, the path at which it belongs. */
export function findStore(from = process.cwd()): string {
  const root = repositoryOf(from);
  if (root === undefined) return storeName;
  const main = mainCheckoutOf(root);
  const folders = [...upTo(root, from), ...upTo(main, join(main, relative(root, from)))];
  const folder = folders.find((one) => existsSync(join(one, storeName))) ?? main;
  return folder === from ? storeName : join(folder, storeName);
}

export function repositoryOf(from: string): string | undefined {
  return upTo("", from).find((folder) => existsSync(join(folder, ".git")));
}

/** The folder and those above it, as far as `top`. */
function upTo(top: string, folder: string): string[] {
  const above = dirname(folder);
  return folder === top || above === folder ? [folder] : [folder, ...upTo(top, above)];
}

/** In a worktree, `.git` is a file that names a folder, whose `commondir` leads to the repository. */
function mainCheckoutOf(root: string): string {
  const mark = join(root, ".git");
  if (!statSync(mark).isFile()) return root;
  const own = resolve(
    root,
    readFileSync(mark, "utf8")
      .replace(/^gitdir:/, "")
      .trim(),
  );
  if (!existsSync(join(own, "commondir"))) return root;
  const common = resolve(own, readFileSync(join(own, "commondir"), "utf8").trim());
  // A bare repository has no checkout, so its own folder stands for one.
  return basename(common) === ".git" ? dirname(common) : common;
}

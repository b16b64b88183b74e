// Finds the store of the repository that a command is run in.

import { existsSync, readFileSync, statSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";

const storeName = "foldwork.db";

/**
 * Returns the store's path, from any folder or worktree. If there is no store yet, returns the path
 * at which to create one.
 */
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

/** Returns the folder and its ancestors, up to `top`. */
function upTo(top: string, folder: string): string[] {
  const above = dirname(folder);
  return folder === top || above === folder ? [folder] : [folder, ...upTo(top, above)];
}

/**
 * Finds a repository's main checkout. In a worktree, `.git` is a file that names a folder, whose
 * `commondir` file leads to the repository.
 */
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
  // A bare repository has no checkout, so use its own folder.
  return basename(common) === ".git" ? dirname(common) : common;
}

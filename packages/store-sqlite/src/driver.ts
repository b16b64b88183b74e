// Loads better-sqlite3 on first use, so that a program on PostgreSQL can start without it.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { FoldworkError, messageOf } from "@foldwork/events";
import type Database from "better-sqlite3";

export type Driver = typeof Database;

let loaded: Promise<Driver> | undefined;

export function loadDriver(): Promise<Driver> {
  loaded ??= load().catch((error: unknown) => {
    loaded = undefined;
    throw error;
  });
  return loaded;
}

async function load(): Promise<Driver> {
  const crash = findCrash();
  if (crash) throw new FoldworkError("unsupported_version", crash);
  try {
    const { default: driver } = await import("better-sqlite3");
    // The native addon is loaded only when the first database is opened.
    new driver(":memory:").close();
    return driver;
  } catch (cause) {
    const reason = messageOf(cause)
      .split("\n")[0]
      ?.replace(/\.? Tried:$/, "");
    const message = `better-sqlite3 cannot be loaded (${reason}); ${remedyFor(messageOf(cause))}`;
    throw new FoldworkError("storage", message, {}, { cause });
  }
}

const [nodeMajor = 0, nodeMinor = 0] = process.versions.node.split(".").map(Number);
const install = `install better-sqlite3@${nodeMajor < 22 ? 12 : 13} in your project`;

function remedyFor(failure: string): string {
  if (/^Cannot find (package|module) 'better-sqlite3'/.test(failure)) return install;
  const build =
    'let its install script build it for this Node: with npm, run "npm rebuild better-sqlite3" ' +
    '(from npm 12, after "npm install-scripts approve better-sqlite3"); ' +
    'with pnpm, run "pnpm approve-builds" and "pnpm rebuild better-sqlite3"';
  return nodeMajor < 22 ? build : `${install}, which needs no build, or ${build}`;
}

/**
 * Returns a message if the installed driver is known to crash this version of Node. No `catch`
 * could report such a crash.
 */
function findCrash(): string | undefined {
  const version = installedFile("package.json")
    ?.toString()
    .match(/"version": *"(.+?)"/)?.[1];
  if (version === undefined) return undefined;
  const crashes = `better-sqlite3 ${version} would crash Node ${process.versions.node}`;
  if (Number.parseInt(version, 10) >= 13)
    return nodeMajor < 22 ? `${crashes}; ${install}, or use Node 22 or later` : undefined;
  // An addon built with the headers of Node 24.19 or 26.4 calls `RemoveEnvironmentCleanupHook`
  // during garbage collection, which aborts the releases below (nodejs/node#65446 and #65262). A
  // build with earlier headers is safe.
  const aborts = nodeMajor === 24 || (nodeMajor === 26 && nodeMinor < 4);
  const addon = aborts ? installedFile("build/Release/better_sqlite3.node") : undefined;
  if (!addon?.includes("RemoveEnvironmentCleanupHook")) return undefined;
  return `${crashes}, because of the Node headers that it was built with; ${install}`;
}

/**
 * Reads a file of the installed driver. Returns `undefined` if the file is missing, or if bundling
 * has hidden the driver's location.
 */
function installedFile(name: string): Buffer | undefined {
  try {
    const manifest = createRequire(import.meta.url).resolve("better-sqlite3/package.json");
    return readFileSync(manifest.replace(/package\.json$/, name));
  } catch {
    return undefined;
  }
}

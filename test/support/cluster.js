// A throw-away PostgreSQL server on loopback, for tests and benchmarks.
import { execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import pg from "pg";

const debian = "/usr/lib/postgresql";

/** The folder with PostgreSQL's programs, if they are installed. */
export const programs = [
  ...(existsSync(debian) ? readdirSync(debian) : []).map((version) => join(debian, version, "bin")),
  ...(process.env.PATH ?? "").split(delimiter),
].find((folder) => existsSync(join(folder, "initdb")));

/** `settings` are those of postgresql.conf. With a `primary`, it is a streaming standby of that cluster. */
export async function startCluster(settings = {}, primary = undefined) {
  const folder = mkdtempSync(join(tmpdir(), "foldwork-pg-"));
  // The server refuses to run as root.
  const idOf = (flag) => Number(execFileSync("id", [flag, "nobody"]));
  const user = process.getuid?.() === 0 ? { uid: idOf("-u"), gid: idOf("-g") } : {};
  if (user.uid) chownSync(folder, user.uid, user.gid);
  const run = (program, ...args) =>
    promisify(execFile)(join(programs, program), ["-D", folder, ...args], { ...user, cwd: folder });
  const port = await freePort();
  const all = { port, listen_addresses: "127.0.0.1", unix_socket_directories: "''", ...settings };
  const flags = Object.entries(all).map(([name, value]) => `-c ${name}=${value}`);
  const cluster = {
    port,
    url: `postgres://foldwork@127.0.0.1:${port}/postgres`,
    start: () => run("pg_ctl", "start", "-l", join(folder, "log"), "-o", flags.join(" ")),
    /** "immediate" is a crash: the next start recovers from the write-ahead log. */
    stop: (mode = "fast") => run("pg_ctl", "stop", "-m", mode),
    promote: () => run("pg_ctl", "promote"),
    /** Starts it on the port of another that has stopped, as a failover moves an address. */
    startInPlaceOf: (other) =>
      run(
        "pg_ctl",
        "start",
        "-l",
        join(folder, "log"),
        "-o",
        `${flags.join(" ")} -c port=${other.port}`,
      ),
    async remove() {
      await cluster.stop("immediate").catch(() => {});
      rmSync(folder, { recursive: true, force: true });
    },
  };
  if (primary)
    await run(
      "pg_basebackup",
      "-d",
      primary.url,
      "--write-recovery-conf",
      "--checkpoint=fast",
      "--no-sync",
    );
  else
    await run("initdb", "-U", "foldwork", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync");
  await cluster.start();
  return cluster;
}

/** The rows of the last statement, with whole numbers as numbers and JSON as its text. */
export async function queryOnce(url, text) {
  const parsers = { 20: Number, 114: String };
  const getTypeParser = (type) => parsers[type] ?? pg.types.getTypeParser(type);
  const client = new pg.Client({ connectionString: url, types: { getTypeParser } });
  await client.connect();
  try {
    return [await client.query(text)].flat().at(-1).rows;
  } finally {
    await client.end();
  }
}

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

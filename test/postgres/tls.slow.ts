import { execFileSync } from "node:child_process";
import { chmodSync, chownSync, statSync } from "node:fs";
import { join } from "node:path";
import { openEngine } from "foldwork";
import { postgres } from "foldwork/postgres";
import { expect, onTestFinished, test } from "vitest";
import { programs, queryOnce, startCluster } from "../support/cluster.js";
import { skipped } from "../support/skip.ts";

test.skipIf(!programs && skipped("the test of TLS", "PostgreSQL is not installed"))(
  "a certificate that is not trusted is a final failure, whose remedies work",
  async () => {
    const cluster = await startCluster({ fsync: "off" });
    onTestFinished(cluster.remove);
    const [{ data_directory: folder }] = await queryOnce(cluster.url, "show data_directory");
    const [key, certificate] = [join(folder, "server.key"), join(folder, "server.crt")];
    const subject = [
      "-subj",
      "/CN=localhost",
      "-addext",
      "subjectAltName=IP:127.0.0.1,DNS:localhost",
    ];
    execFileSync(
      "openssl",
      [
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-keyout",
        key,
        "-out",
        certificate,
        ...subject,
      ],
      { stdio: "ignore" },
    );
    chownSync(key, statSync(folder).uid, statSync(folder).gid);
    chmodSync(key, 0o600);
    await queryOnce(cluster.url, "alter system set ssl = on");
    await cluster.stop();
    await cluster.start();
    const open = (query) =>
      openEngine({ store: postgres(`${cluster.url}?${query}`) }).then((engine) => engine.close());

    for (const query of ["sslmode=verify-full", "sslrootcert=system"]) {
      const error = await open(query).catch((thrown) => thrown);
      expect(error.message).toMatch(/certificate.*sslrootcert=FILE.*no-verify/);
      expect(error.details.unreachable).toBeUndefined();
    }
    await open(`sslmode=verify-full&sslrootcert=${certificate}`);
    await open("sslmode=no-verify");
  },
);

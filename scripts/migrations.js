// Runs drizzle-kit for each store, and embeds its SQL in the source, since a bundle has no folder
// of migrations to read. CI runs this and fails if it changes anything.
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";

for (const store of ["sqlite", "postgres"]) {
  const root = `packages/store-${store}`;
  execFileSync("npx", ["drizzle-kit", "generate", ...process.argv.slice(2)], {
    env: { ...process.env, STORE: store },
    stdio: "inherit",
  });
  const { entries } = JSON.parse(readFileSync(`${root}/migrations/meta/_journal.json`, "utf8"));
  const migrations = entries.map(({ tag }) =>
    readFileSync(`${root}/migrations/${tag}.sql`, "utf8")
      .split("--> statement-breakpoint")
      .map((statement) => statement.trim()),
  );
  writeFileSync(
    `${root}/src/migrations.ts`,
    "// Written by `npm run migrations` from ../migrations. Do not edit.\n" +
      `export const migrations: readonly (readonly string[])[] = ${JSON.stringify(migrations, null, 2)};\n`,
  );
}

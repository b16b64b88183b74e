// Takes a store back to an earlier state under its running engines, as a restore from a backup does.

/** Saves the state of the store behind an open connection, and gives what puts it back. */
export async function savePoint(connection) {
  const run = (use) =>
    connection.write(async (transaction) => {
      const result = await transaction.withClient(use);
      // The connection must not go on with what it has cached of the catalog.
      await transaction.setFact("rewound", undefined);
      return result;
    });
  const putBack = await run((client) =>
    client.pragma ? saveSqlite(client) : savePostgres(client, connection.id),
  );
  return () => run(putBack);
}

function saveSqlite(db) {
  const saved = db
    .prepare(
      "select type, name, sql from sqlite_schema where sql is not null and name not glob 'sqlite_*'",
    )
    .all();
  const tables = saved.filter(({ type }) => type === "table");
  const rows = tables.map(({ name }) => db.prepare(`select * from "${name}"`).raw().all());
  return (client) => {
    for (const { type, name } of client
      .prepare(
        "select type, name from sqlite_schema where type in ('view', 'table') and name not glob 'sqlite_*'",
      )
      .all())
      client.exec(`drop ${type} "${name}"`);
    for (const [at, { name, sql }] of tables.entries()) {
      client.exec(sql);
      for (const row of rows[at])
        client.prepare(`insert into "${name}" values (${row.map(() => "?")})`).run(row);
    }
    for (const { type, sql } of saved) if (type !== "table") client.exec(sql);
  };
}

const postgresTables =
  "store events catalog consumers stubs facts rows entries counts dropped".split(" ");

async function savePostgres(client, id) {
  const { rows: schemas } = await client.query(
    "select schemaname as name from pg_locks join pg_stat_user_tables on relid = relation where pid = pg_backend_pid() and relname = 'foldwork_store'",
  );
  const tables = postgresTables.map((name) => `"${schemas[0].name}".foldwork_${name}`);
  const saved = [];
  for (const table of tables)
    saved.push(
      (await client.query(`select coalesce(json_agg(t), '[]')::text as all from ${table} t`))
        .rows[0].all,
    );
  if (!saved[0].includes(id)) throw new Error("that is another store's schema");
  return async (own) => {
    await own.query("set local session_replication_role = replica");
    for (const [at, table] of tables.entries()) {
      // Others wait for the lock on the store's own row, so that one stays.
      if (at === 0) {
        await own.query(
          `update ${table} s set (fence_holder, fence_since, fence_expires_at) = (select fence_holder, fence_since, fence_expires_at from json_populate_recordset(null::${table}, $1))`,
          [saved[0]],
        );
        continue;
      }
      await own.query(`delete from ${table}`);
      await own.query(
        `insert into ${table} overriding system value select * from json_populate_recordset(null::${table}, $1)`,
        [saved[at]],
      );
    }
  };
}

// Written by `npm run migrations` from ../migrations. Do not edit.
export const migrations: readonly (readonly string[])[] = [
  [
    "CREATE TABLE \"foldwork_catalog\" (\n\t\"id\" integer PRIMARY KEY GENERATED ALWAYS AS IDENTITY (sequence name \"foldwork_catalog_id_seq\" INCREMENT BY 1 MINVALUE 1 MAXVALUE 2147483647 START WITH 1 CACHE 1),\n\t\"name\" text NOT NULL,\n\t\"version\" integer NOT NULL,\n\t\"shadow\" boolean NOT NULL,\n\t\"checkpoint\" bigint,\n\t\"fault\" text\n);",
    "CREATE TABLE \"foldwork_consumers\" (\n\t\"realm\" text COLLATE \"C\" NOT NULL,\n\t\"namespace\" text COLLATE \"C\" NOT NULL,\n\t\"name\" text COLLATE \"C\" NOT NULL,\n\t\"checkpoint\" bigint NOT NULL,\n\t\"holder\" text,\n\t\"expires_at\" text,\n\t\"fault\" text,\n\tCONSTRAINT \"foldwork_consumers_realm_namespace_name_pk\" PRIMARY KEY(\"realm\",\"namespace\",\"name\")\n);",
    "CREATE TABLE \"foldwork_counts\" (\n\t\"table_id\" integer NOT NULL,\n\t\"prefix\" text COLLATE \"C\" NOT NULL,\n\t\"part\" text NOT NULL,\n\t\"count\" bigint NOT NULL,\n\tCONSTRAINT \"foldwork_counts_table_id_prefix_pk\" PRIMARY KEY(\"table_id\",\"prefix\")\n);",
    "CREATE TABLE \"foldwork_dropped\" (\n\t\"table_id\" integer PRIMARY KEY NOT NULL\n);",
    "CREATE TABLE \"foldwork_entries\" (\n\t\"table_id\" integer NOT NULL,\n\t\"entry\" text COLLATE \"C\" NOT NULL,\n\t\"id\" text COLLATE \"C\" NOT NULL,\n\tCONSTRAINT \"foldwork_entries_table_id_entry_pk\" PRIMARY KEY(\"table_id\",\"entry\")\n);",
    "CREATE TABLE \"foldwork_events\" (\n\t\"seq\" bigint PRIMARY KEY NOT NULL,\n\t\"at\" text NOT NULL,\n\t\"realm\" text COLLATE \"C\" NOT NULL,\n\t\"namespace\" text COLLATE \"C\" NOT NULL,\n\t\"stream\" text COLLATE \"C\" NOT NULL,\n\t\"type\" text COLLATE \"C\" NOT NULL,\n\t\"version\" integer NOT NULL,\n\t\"transaction_end\" bigint NOT NULL,\n\t\"hash\" text NOT NULL,\n\t\"actor\" text,\n\t\"meta\" text,\n\t\"data\" text NOT NULL\n);",
    "CREATE TABLE \"foldwork_rows\" (\n\t\"table_id\" integer NOT NULL,\n\t\"id\" text COLLATE \"C\" NOT NULL,\n\t\"realm\" text NOT NULL,\n\t\"namespace\" text NOT NULL,\n\t\"key\" text NOT NULL,\n\t\"row\" text NOT NULL,\n\tCONSTRAINT \"foldwork_rows_table_id_id_pk\" PRIMARY KEY(\"table_id\",\"id\")\n);",
    "CREATE TABLE \"foldwork_store\" (\n\t\"id\" text PRIMARY KEY NOT NULL,\n\t\"format\" integer NOT NULL,\n\t\"migrations\" integer NOT NULL,\n\t\"fence_holder\" text,\n\t\"fence_expires_at\" text\n);",
    "CREATE INDEX \"foldwork_events_stream\" ON \"foldwork_events\" USING btree (\"stream\",\"realm\",\"namespace\",\"seq\");"
  ],
  [
    "CREATE FUNCTION \"foldwork_append_only\"() RETURNS trigger LANGUAGE plpgsql AS\n$$ BEGIN RAISE EXCEPTION 'the log is append-only'; END $$;",
    "CREATE TRIGGER \"foldwork_events_append_only\" BEFORE UPDATE OR DELETE OR TRUNCATE ON \"foldwork_events\"\nFOR EACH STATEMENT EXECUTE FUNCTION \"foldwork_append_only\"();"
  ],
  [
    "CREATE TABLE \"foldwork_facts\" (\n\t\"name\" text COLLATE \"C\" PRIMARY KEY NOT NULL,\n\t\"value\" text NOT NULL\n);"
  ],
  [
    "CREATE TABLE \"foldwork_stubs\" (\n\t\"last\" bigint PRIMARY KEY NOT NULL,\n\t\"first\" bigint NOT NULL,\n\t\"kind\" text NOT NULL,\n\t\"before\" text NOT NULL,\n\t\"after\" text NOT NULL\n);",
    "CREATE OR REPLACE FUNCTION \"foldwork_append_only\"() RETURNS trigger LANGUAGE plpgsql AS $$\nBEGIN\n\tIF TG_OP = 'TRUNCATE' OR current_schema() IS DISTINCT FROM TG_TABLE_SCHEMA THEN\n\t\tRAISE EXCEPTION 'the log is append-only';\n\tELSIF TG_OP = 'DELETE' THEN\n\t\tIF (SELECT kind = 'gap' AND first <= OLD.seq FROM foldwork_stubs WHERE last >= OLD.seq ORDER BY last LIMIT 1) THEN\n\t\t\tRETURN OLD;\n\t\tEND IF;\n\tELSIF to_jsonb(NEW) - 'version' - 'data' = to_jsonb(OLD) - 'version' - 'data'\n\t\tAND EXISTS (SELECT FROM foldwork_stubs WHERE last = OLD.seq AND kind = 'redaction') THEN\n\t\tRETURN NEW;\n\tEND IF;\n\tRAISE EXCEPTION 'the log is append-only';\nEND $$;",
    "DROP TRIGGER IF EXISTS \"foldwork_events_append_only\" ON \"foldwork_events\";",
    "CREATE TRIGGER \"foldwork_events_append_only\" BEFORE UPDATE OR DELETE ON \"foldwork_events\"\nFOR EACH ROW EXECUTE FUNCTION \"foldwork_append_only\"();",
    "CREATE TRIGGER \"foldwork_events_no_truncate\" BEFORE TRUNCATE ON \"foldwork_events\"\nFOR EACH STATEMENT EXECUTE FUNCTION \"foldwork_append_only\"();"
  ],
  [
    "ALTER TABLE \"foldwork_store\" ADD COLUMN \"fence_since\" text;",
    "UPDATE \"foldwork_store\" SET\n\t\"fence_since\" = split_part(\"fence_holder\", ' since ', 2),\n\t\"fence_holder\" = split_part(\"fence_holder\", ' since ', 1)\nWHERE \"fence_holder\" LIKE '% since %';",
    "CREATE OR REPLACE FUNCTION \"foldwork_append_only\"() RETURNS trigger LANGUAGE plpgsql AS $$\nBEGIN\n\tIF TG_OP = 'TRUNCATE' OR current_schema() IS DISTINCT FROM TG_TABLE_SCHEMA THEN\n\t\tRAISE EXCEPTION 'the log is append-only';\n\tELSIF TG_OP = 'DELETE' THEN\n\t\tIF (SELECT kind = 'gap' AND first <= OLD.seq FROM foldwork_stubs WHERE last >= OLD.seq ORDER BY last LIMIT 1) THEN\n\t\t\tRETURN OLD;\n\t\tEND IF;\n\tELSIF to_jsonb(NEW) - 'version' - 'data' - 'meta' = to_jsonb(OLD) - 'version' - 'data' - 'meta'\n\t\tAND EXISTS (SELECT FROM foldwork_stubs WHERE last = OLD.seq AND kind = 'redaction') THEN\n\t\tRETURN NEW;\n\tEND IF;\n\tRAISE EXCEPTION 'the log is append-only';\nEND $$;"
  ]
];

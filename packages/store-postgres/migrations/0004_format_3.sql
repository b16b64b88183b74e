ALTER TABLE "foldwork_store" ADD COLUMN "fence_since" text;
--> statement-breakpoint
ALTER TABLE "foldwork_events" ADD COLUMN "occurred_at" text;
--> statement-breakpoint
ALTER TABLE "foldwork_events" ADD COLUMN "cause" bigint;
--> statement-breakpoint
ALTER TABLE "foldwork_consumers" ADD COLUMN "checksum" text DEFAULT 'pending' NOT NULL;
--> statement-breakpoint
UPDATE "foldwork_store" SET
	"fence_since" = split_part("fence_holder", ' since ', 2),
	"fence_holder" = split_part("fence_holder", ' since ', 1)
WHERE "fence_holder" LIKE '% since %';
--> statement-breakpoint
CREATE OR REPLACE FUNCTION "foldwork_append_only"() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	IF TG_OP = 'TRUNCATE' OR current_schema() IS DISTINCT FROM TG_TABLE_SCHEMA THEN
		RAISE EXCEPTION 'the log is append-only';
	ELSIF TG_OP = 'DELETE' THEN
		IF (SELECT kind = 'gap' AND first <= OLD.seq FROM foldwork_stubs WHERE last >= OLD.seq ORDER BY last LIMIT 1) THEN
			RETURN OLD;
		END IF;
	ELSIF to_jsonb(NEW) - 'version' - 'data' - 'meta' = to_jsonb(OLD) - 'version' - 'data' - 'meta'
		AND EXISTS (SELECT FROM foldwork_stubs WHERE last = OLD.seq AND kind = 'redaction') THEN
		RETURN NEW;
	END IF;
	RAISE EXCEPTION 'the log is append-only';
END $$;
--> statement-breakpoint
CREATE OR REPLACE FUNCTION "foldwork_state"(fact_names text[]) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
	RETURN (SELECT json_build_object(
		'format', format,
		'fence', CASE WHEN fence_holder IS NOT NULL THEN json_build_object(
			'holder', fence_holder, 'since', fence_since, 'expiresAt', coalesce(fence_expires_at, '')) END,
		'catalog', (SELECT json_agg(c ORDER BY id) FROM foldwork_catalog c),
		'facts', (SELECT json_object_agg(name, value ORDER BY name) FROM foldwork_facts WHERE name = ANY (fact_names))
	) FROM foldwork_store);
END $$;
--> statement-breakpoint
CREATE OR REPLACE FUNCTION "foldwork_guard"(
	setting_names text[], setting_values text[], tag_class int, tag int, writes boolean,
	head_hash text, fact_names text[], state text, earliest_ms float8, latest_ms float8
) RETURNS float8 LANGUAGE plpgsql AS $$
DECLARE
	now_ms float8;
BEGIN
	PERFORM set_config(name, value, true) FROM unnest(setting_names, setting_values) AS setting(name, value);
	-- At a stricter level, the check below would not see a commit that came just before the lock.
	IF current_setting('transaction_isolation') <> 'read committed' THEN
		RETURN NULL;
	END IF;
	IF writes THEN
		PERFORM pg_try_advisory_xact_lock_shared(tag_class, tag),
			CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END
		FROM foldwork_store FOR UPDATE SKIP LOCKED;
		IF NOT FOUND THEN
			RETURN NULL;
		END IF;
	END IF;
	now_ms := extract(epoch FROM clock_timestamp()) * 1000;
	RETURN (SELECT now_ms WHERE now_ms BETWEEN earliest_ms AND latest_ms
		AND (SELECT hash FROM foldwork_events ORDER BY seq DESC LIMIT 1) IS NOT DISTINCT FROM head_hash
		AND foldwork_state(fact_names) = state);
END $$;
--> statement-breakpoint
CREATE OR REPLACE FUNCTION "foldwork_write"(
	event_seq int8[], event_at text[], event_realm text[], event_namespace text[], event_stream text[], event_type text[],
	event_version int4[], event_end int8[], event_hash text[], event_actor text[], event_meta text[], event_data text[], event_occurred_at text[], event_cause int8[],
	old_row_table int4[], old_row_id text[],
	row_table int4[], row_id text[], row_realm text[], row_namespace text[], row_key text[], row_text text[],
	old_entry_table int4[], old_entry text[],
	entry_table int4[], entry_text text[], entry_id text[],
	count_table int4[], count_prefix text[], count_part text[], count_change int8[]
) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
	IF event_seq IS NOT NULL THEN
		INSERT INTO foldwork_events (seq, at, realm, namespace, stream, type, version, transaction_end, hash, actor, meta, data, occurred_at, cause)
		SELECT * FROM unnest(event_seq, event_at, event_realm, event_namespace, event_stream, event_type,
			event_version, event_end, event_hash, event_actor, event_meta, event_data, event_occurred_at, event_cause);
	END IF;
	-- Each delete looks its keys up one by one. Given a join, the planner may scan a whole projection.
	IF old_row_id IS NOT NULL THEN
		DELETE FROM foldwork_rows WHERE ctid = ANY (ARRAY(
			SELECT (SELECT ctid FROM foldwork_rows WHERE table_id = t AND id = k) FROM unnest(old_row_table, old_row_id) AS gone(t, k)));
	END IF;
	IF row_id IS NOT NULL THEN
		INSERT INTO foldwork_rows (table_id, id, realm, namespace, key, "row")
		SELECT * FROM unnest(row_table, row_id, row_realm, row_namespace, row_key, row_text)
		ON CONFLICT (table_id, id) DO UPDATE SET "row" = excluded."row";
	END IF;
	IF old_entry IS NOT NULL THEN
		DELETE FROM foldwork_entries WHERE ctid = ANY (ARRAY(
			SELECT (SELECT ctid FROM foldwork_entries WHERE table_id = t AND entry = k) FROM unnest(old_entry_table, old_entry) AS gone(t, k)));
	END IF;
	IF entry_text IS NOT NULL THEN
		INSERT INTO foldwork_entries (table_id, entry, id)
		SELECT * FROM unnest(entry_table, entry_text, entry_id) ON CONFLICT DO NOTHING;
	END IF;
	IF count_prefix IS NOT NULL THEN
		INSERT INTO foldwork_counts AS counts (table_id, prefix, part, count)
		SELECT * FROM unnest(count_table, count_prefix, count_part, count_change)
		ON CONFLICT (table_id, prefix) DO UPDATE SET count = counts.count + excluded.count;
	END IF;
	IF 0 > ANY (count_change) THEN
		DELETE FROM foldwork_counts WHERE ctid = ANY (ARRAY(
			SELECT (SELECT ctid FROM foldwork_counts WHERE table_id = t AND prefix = k AND count = 0)
			FROM unnest(count_table, count_prefix, count_change) AS changed(t, k, change) WHERE change < 0));
	END IF;
	RETURN true;
END $$;

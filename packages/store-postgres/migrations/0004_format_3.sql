ALTER TABLE "foldwork_store" ADD COLUMN "fence_since" text;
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

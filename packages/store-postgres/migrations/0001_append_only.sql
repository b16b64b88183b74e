CREATE FUNCTION "foldwork_append_only"() RETURNS trigger LANGUAGE plpgsql AS
$$ BEGIN RAISE EXCEPTION 'the log is append-only'; END $$;
--> statement-breakpoint
CREATE TRIGGER "foldwork_events_append_only" BEFORE UPDATE OR DELETE OR TRUNCATE ON "foldwork_events"
FOR EACH STATEMENT EXECUTE FUNCTION "foldwork_append_only"();

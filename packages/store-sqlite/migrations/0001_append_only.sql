CREATE TRIGGER `foldwork_events_no_update` BEFORE UPDATE ON `foldwork_events`
BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
--> statement-breakpoint
CREATE TRIGGER `foldwork_events_no_delete` BEFORE DELETE ON `foldwork_events`
BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;

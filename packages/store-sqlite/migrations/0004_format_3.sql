ALTER TABLE `foldwork_store` ADD `fence_since` text;
--> statement-breakpoint
ALTER TABLE `foldwork_events` ADD `occurred_at` text;
--> statement-breakpoint
ALTER TABLE `foldwork_events` ADD `cause` integer;
--> statement-breakpoint
ALTER TABLE `foldwork_consumers` ADD `checksum` text DEFAULT 'pending' NOT NULL;
--> statement-breakpoint
UPDATE `foldwork_store` SET
	`fence_since` = substr(`fence_holder`, instr(`fence_holder`, ' since ') + 7),
	`fence_holder` = substr(`fence_holder`, 1, instr(`fence_holder`, ' since ') - 1)
WHERE instr(`fence_holder`, ' since ') > 0;
--> statement-breakpoint
DROP TRIGGER IF EXISTS `foldwork_events_no_update`;
--> statement-breakpoint
CREATE TRIGGER `foldwork_events_no_update` BEFORE UPDATE ON `foldwork_events`
WHEN NOT EXISTS (SELECT 1 FROM `foldwork_stubs` WHERE `last` = old.seq AND `kind` = 'redaction')
	OR (new.seq, new.at, new.realm, new.namespace, new.stream, new.type, new.transaction_end, new.hash, new.actor, new.occurred_at, new.cause)
	IS NOT (old.seq, old.at, old.realm, old.namespace, old.stream, old.type, old.transaction_end, old.hash, old.actor, old.occurred_at, old.cause)
BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;

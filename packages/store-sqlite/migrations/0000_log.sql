CREATE TABLE `foldwork_catalog` (
	`id` integer PRIMARY KEY AUTOINCREMENT NOT NULL,
	`name` text NOT NULL,
	`version` integer NOT NULL,
	`shadow` integer NOT NULL,
	`checkpoint` integer,
	`fault` text
);
--> statement-breakpoint
CREATE TABLE `foldwork_consumers` (
	`realm` text NOT NULL,
	`namespace` text NOT NULL,
	`name` text NOT NULL,
	`checkpoint` integer NOT NULL,
	`holder` text,
	`expires_at` text,
	`fault` text,
	PRIMARY KEY(`realm`, `namespace`, `name`)
);
--> statement-breakpoint
CREATE TABLE `foldwork_events` (
	`seq` integer PRIMARY KEY NOT NULL,
	`at` text NOT NULL,
	`realm` text NOT NULL,
	`namespace` text NOT NULL,
	`stream` text NOT NULL,
	`type` text NOT NULL,
	`version` integer NOT NULL,
	`transaction_end` integer NOT NULL,
	`hash` text NOT NULL,
	`actor` text,
	`meta` text,
	`data` text NOT NULL
);
--> statement-breakpoint
CREATE INDEX `foldwork_events_stream` ON `foldwork_events` (`stream`,`realm`,`namespace`);--> statement-breakpoint
CREATE TABLE `foldwork_store` (
	`id` text PRIMARY KEY NOT NULL,
	`format` integer NOT NULL,
	`fence_holder` text,
	`fence_expires_at` text
);

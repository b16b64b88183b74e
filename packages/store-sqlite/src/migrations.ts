// Written by `npm run migrations` from ../migrations. Do not edit.
export const migrations: readonly (readonly string[])[] = [
  [
    "CREATE TABLE `foldwork_catalog` (\n\t`id` integer PRIMARY KEY AUTOINCREMENT NOT NULL,\n\t`name` text NOT NULL,\n\t`version` integer NOT NULL,\n\t`shadow` integer NOT NULL,\n\t`checkpoint` integer,\n\t`fault` text\n);",
    "CREATE TABLE `foldwork_consumers` (\n\t`realm` text NOT NULL,\n\t`namespace` text NOT NULL,\n\t`name` text NOT NULL,\n\t`checkpoint` integer NOT NULL,\n\t`holder` text,\n\t`expires_at` text,\n\t`fault` text,\n\tPRIMARY KEY(`realm`, `namespace`, `name`)\n);",
    "CREATE TABLE `foldwork_events` (\n\t`seq` integer PRIMARY KEY NOT NULL,\n\t`at` text NOT NULL,\n\t`realm` text NOT NULL,\n\t`namespace` text NOT NULL,\n\t`stream` text NOT NULL,\n\t`type` text NOT NULL,\n\t`version` integer NOT NULL,\n\t`transaction_end` integer NOT NULL,\n\t`hash` text NOT NULL,\n\t`actor` text,\n\t`meta` text,\n\t`data` text NOT NULL\n);",
    "CREATE INDEX `foldwork_events_stream` ON `foldwork_events` (`stream`,`realm`,`namespace`);",
    "CREATE TABLE `foldwork_store` (\n\t`id` text PRIMARY KEY NOT NULL,\n\t`format` integer NOT NULL,\n\t`fence_holder` text,\n\t`fence_expires_at` text\n);"
  ],
  [
    "CREATE TRIGGER `foldwork_events_no_update` BEFORE UPDATE ON `foldwork_events`\nBEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;",
    "CREATE TRIGGER `foldwork_events_no_delete` BEFORE DELETE ON `foldwork_events`\nBEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;"
  ],
  [
    "CREATE TABLE `foldwork_facts` (\n\t`name` text PRIMARY KEY NOT NULL,\n\t`value` text NOT NULL\n);"
  ],
  [
    "CREATE TABLE `foldwork_stubs` (\n\t`last` integer PRIMARY KEY NOT NULL,\n\t`first` integer NOT NULL,\n\t`kind` text NOT NULL,\n\t`before` text NOT NULL,\n\t`after` text NOT NULL\n);",
    "DROP TRIGGER IF EXISTS `foldwork_events_no_update`;",
    "CREATE TRIGGER `foldwork_events_no_update` BEFORE UPDATE ON `foldwork_events`\nWHEN NOT EXISTS (SELECT 1 FROM `foldwork_stubs` WHERE `last` = old.seq AND `kind` = 'redaction')\n\tOR (new.seq, new.at, new.realm, new.namespace, new.stream, new.type, new.transaction_end, new.hash, new.actor, new.meta)\n\tIS NOT (old.seq, old.at, old.realm, old.namespace, old.stream, old.type, old.transaction_end, old.hash, old.actor, old.meta)\nBEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;",
    "DROP TRIGGER IF EXISTS `foldwork_events_no_delete`;",
    "CREATE TRIGGER `foldwork_events_no_delete` BEFORE DELETE ON `foldwork_events`\nWHEN (SELECT `kind` = 'gap' AND `first` <= old.seq FROM `foldwork_stubs` WHERE `last` >= old.seq ORDER BY `last` LIMIT 1) IS NOT 1\nBEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;"
  ],
  [
    "ALTER TABLE `foldwork_store` ADD `fence_since` text;",
    "ALTER TABLE `foldwork_events` ADD `occurred_at` text;",
    "ALTER TABLE `foldwork_events` ADD `cause` integer;",
    "ALTER TABLE `foldwork_consumers` ADD `checksum` text DEFAULT 'pending' NOT NULL;",
    "UPDATE `foldwork_store` SET\n\t`fence_since` = substr(`fence_holder`, instr(`fence_holder`, ' since ') + 7),\n\t`fence_holder` = substr(`fence_holder`, 1, instr(`fence_holder`, ' since ') - 1)\nWHERE instr(`fence_holder`, ' since ') > 0;",
    "DROP TRIGGER IF EXISTS `foldwork_events_no_update`;",
    "CREATE TRIGGER `foldwork_events_no_update` BEFORE UPDATE ON `foldwork_events`\nWHEN NOT EXISTS (SELECT 1 FROM `foldwork_stubs` WHERE `last` = old.seq AND `kind` = 'redaction')\n\tOR (new.seq, new.at, new.realm, new.namespace, new.stream, new.type, new.transaction_end, new.hash, new.actor, new.occurred_at, new.cause)\n\tIS NOT (old.seq, old.at, old.realm, old.namespace, old.stream, old.type, old.transaction_end, old.hash, old.actor, old.occurred_at, old.cause)\nBEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;"
  ]
];

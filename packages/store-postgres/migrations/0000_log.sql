CREATE TABLE "foldwork_catalog" (
	"id" integer PRIMARY KEY GENERATED ALWAYS AS IDENTITY (sequence name "foldwork_catalog_id_seq" INCREMENT BY 1 MINVALUE 1 MAXVALUE 2147483647 START WITH 1 CACHE 1),
	"name" text NOT NULL,
	"version" integer NOT NULL,
	"shadow" boolean NOT NULL,
	"checkpoint" bigint,
	"fault" text
);
--> statement-breakpoint
CREATE TABLE "foldwork_consumers" (
	"realm" text COLLATE "C" NOT NULL,
	"namespace" text COLLATE "C" NOT NULL,
	"name" text COLLATE "C" NOT NULL,
	"checkpoint" bigint NOT NULL,
	"holder" text,
	"expires_at" text,
	"fault" text,
	CONSTRAINT "foldwork_consumers_realm_namespace_name_pk" PRIMARY KEY("realm","namespace","name")
);
--> statement-breakpoint
CREATE TABLE "foldwork_counts" (
	"table_id" integer NOT NULL,
	"prefix" text COLLATE "C" NOT NULL,
	"part" text NOT NULL,
	"count" bigint NOT NULL,
	CONSTRAINT "foldwork_counts_table_id_prefix_pk" PRIMARY KEY("table_id","prefix")
);
--> statement-breakpoint
CREATE TABLE "foldwork_dropped" (
	"table_id" integer PRIMARY KEY NOT NULL
);
--> statement-breakpoint
CREATE TABLE "foldwork_entries" (
	"table_id" integer NOT NULL,
	"entry" text COLLATE "C" NOT NULL,
	"id" text COLLATE "C" NOT NULL,
	CONSTRAINT "foldwork_entries_table_id_entry_pk" PRIMARY KEY("table_id","entry")
);
--> statement-breakpoint
CREATE TABLE "foldwork_events" (
	"seq" bigint PRIMARY KEY NOT NULL,
	"at" text NOT NULL,
	"realm" text COLLATE "C" NOT NULL,
	"namespace" text COLLATE "C" NOT NULL,
	"stream" text COLLATE "C" NOT NULL,
	"type" text COLLATE "C" NOT NULL,
	"version" integer NOT NULL,
	"transaction_end" bigint NOT NULL,
	"hash" text NOT NULL,
	"actor" text,
	"meta" text,
	"data" text NOT NULL
);
--> statement-breakpoint
CREATE TABLE "foldwork_rows" (
	"table_id" integer NOT NULL,
	"id" text COLLATE "C" NOT NULL,
	"realm" text NOT NULL,
	"namespace" text NOT NULL,
	"key" text NOT NULL,
	"row" text NOT NULL,
	CONSTRAINT "foldwork_rows_table_id_id_pk" PRIMARY KEY("table_id","id")
);
--> statement-breakpoint
CREATE TABLE "foldwork_store" (
	"id" text PRIMARY KEY NOT NULL,
	"format" integer NOT NULL,
	"migrations" integer NOT NULL,
	"fence_holder" text,
	"fence_expires_at" text
);
--> statement-breakpoint
CREATE INDEX "foldwork_events_stream" ON "foldwork_events" USING btree ("stream","realm","namespace","seq");
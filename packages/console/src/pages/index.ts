import type { Page } from "../scene.ts";
import { consumers } from "./consumers.tsx";
import { items } from "./items.tsx";
import { jobs } from "./jobs.tsx";
import { log } from "./log.tsx";
import { mailboxes } from "./mailboxes.tsx";
import { outbox } from "./outbox.tsx";
import { overview } from "./overview.tsx";
import { projections } from "./projections.tsx";
import { runs } from "./runs.tsx";
import { schedules } from "./schedules.tsx";

/** The pages, keyed by an address's `page` parameter, in the order of the menu. */
export const pages: ReadonlyMap<string, Page> = new Map(
  Object.entries({
    overview,
    items,
    jobs,
    runs,
    schedules,
    outbox,
    mailboxes,
    consumers,
    projections,
    log,
  }),
);

// The routes that are one query of the library each. All of them take `at`.
import { FoldworkError, type View } from "@foldwork/engine";
import type { Parameters } from "./parameters.ts";

type Query = (view: View, parameters: Parameters, id: string) => Promise<unknown>;

const list =
  (read: (view: View, options: object, id: string) => Promise<unknown>): Query =>
  (view, parameters, id) =>
    read(view, parameters.rest, id);

const one =
  (noun: string, read: (view: View, id: string) => Promise<unknown>): Query =>
  async (view, parameters, id) => {
    parameters.end();
    const value = await read(view, id);
    if (value !== undefined) return value;
    const message = `there is no ${noun} ${JSON.stringify(id)} in this namespace`;
    throw new FoldworkError("not_found", message, { id });
  };

export const queries: Readonly<Record<string, Query>> = {
  "/summary": list(async (view, options) => ({
    items: await view.items.counts(options),
    ready: await view.items.readyCount(options),
    outbox: await view.outbox.summary(options),
    runs: await view.runs.summary(options),
  })),
  "/snapshot": one("snapshot", (view) => view.items.snapshot()),
  "/ready": list((view, options) => view.items.ready(options)),
  "/items": list((view, options) => view.items.list(options)),
  "/items/:id": one("item", (view, id) => view.items.get(id)),
  "/items/:id/explain": one("item", (view, id) => view.items.explain(id)),
  "/items/:id/history": list((view, options, id) => view.items.history(id, options)),
  "/items/:id/evidence": list((view, options, id) => view.items.evidence(id, options)),
  "/edges": list((view, options) => view.edges.list(options)),
  "/schedules": list((view, options) => view.schedules.list(options)),
  "/schedules/:id": one("schedule", (view, id) => view.schedules.get(id)),
  "/schedules/:id/receipts": list((view, options, id) => view.schedules.receipts(id, options)),
  "/occurrences": list((view, options) => view.schedules.occurrences(options)),
  "/outbox": list((view, options) => view.outbox.list(options)),
  "/outbox/:id": one("task", (view, key) => view.outbox.get(key)),
  "/backlog": list((view, options) => view.outbox.backlog(options)),
  "/dead-letters": list((view, options) => view.outbox.deadLetters(options)),
  "/runs": list((view, options) => view.runs.list(options)),
  "/runs/:id": one("run", (view, id) => view.runs.get(id)),
  "/runs/:id/steps": list((view, options, id) => view.runs.steps(id, options)),
  "/runs/:id/attempts": list((view, options, id) => view.runs.attempts(id, options)),
  "/runs/:id/history": list((view, options, id) => view.runs.history(id, options)),
};

// Imported only when a command opens a store, which makes the engine a chunk of its own.
export { OccurrenceAttemptFailed, OccurrenceClosed, openEngine } from "@foldwork/engine";

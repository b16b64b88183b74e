// Imported only when a command opens a store, which makes the engine a chunk of its own.
export {
  EdgeUnlinked,
  LineKept,
  OccurrenceAttemptFailed,
  OccurrenceClosed,
} from "@foldwork/engine";
export { openAsTool } from "@foldwork/engine/tool";

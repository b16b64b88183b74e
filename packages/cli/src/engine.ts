// Imported only when a command opens a store, so that the bundler puts the engine in its own chunk.
export {
  EdgeUnlinked,
  LineKept,
  OccurrenceAttemptFailed,
  OccurrenceClosed,
} from "@foldwork/engine";
export { openAsTool, rehearseOnly } from "@foldwork/engine/tool";

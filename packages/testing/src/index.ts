export { type ManualClock, manualClock } from "./clock.ts";
export { type TestEngine, type TestOptions, testEngine } from "./engine.ts";
export { checkReplay } from "./replay.ts";
export { given } from "./scenario.ts";

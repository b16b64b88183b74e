import { defineConfig } from "vitest/config";
import main from "./vitest.config.ts";

const HOUR_MS = 3_600_000;

// Spread, since `mergeConfig` would add to `include` and so run the ordinary tests as well.
export default defineConfig({
  ...main,
  test: {
    ...main.test,
    include: ["test/**/*.soak.ts"],
    testTimeout: 2 * HOUR_MS,
    hookTimeout: HOUR_MS,
  },
});

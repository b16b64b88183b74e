import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

/** $FOLDWORK_TEST_CHROMIUM, or the first Chromium on the PATH. */
export const chromiumPath =
  process.env.FOLDWORK_TEST_CHROMIUM ??
  (process.env.PATH ?? "")
    .split(delimiter)
    .flatMap((folder) => ["chromium", "chromium-browser"].map((name) => join(folder, name)))
    .find((path) => existsSync(path));

/** Headless, and with the browser's own calls to the network turned off. */
export async function launch() {
  const { chromium } = await import("playwright-core");
  const off = ["background-networking", "component-update", "sync", "quic", "gpu"];
  return chromium.launch({
    executablePath: chromiumPath,
    args: off.map((feature) => `--disable-${feature}`),
  });
}

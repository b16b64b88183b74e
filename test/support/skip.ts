/** Says that a suite is skipped, or fails where no skip is allowed. For `describe.skipIf`. */
export function skipped(suite, why) {
  if (process.env.FOLDWORK_TEST_NO_SKIP) throw new Error(`${suite} cannot run, since ${why}`);
  console.warn(`skipped: ${suite}, since ${why}`);
  return true;
}

/** `npm run test:full` takes the sizes that the docs promise; `npm test` takes smaller ones. */
export const sized = ({ quick, full }) => (process.env.FOLDWORK_FULL ? full : quick);

/** For a test whose size is `sized`. */
export const long = { timeout: sized({ quick: 360_000, full: 1_200_000 }) };

// `scripts/console.js` builds page.js from ../console.

/** The console, with its script and its styles inside. */
export const html: string;
/** The content security policy that admits those two, and no request to another origin. */
export const policy: string;

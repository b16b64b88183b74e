// `crypto.randomUUID` is missing in pages served without TLS.
const random = (): string =>
  Array.from(crypto.getRandomValues(new Uint32Array(4)), (part) => part.toString(36)).join("-");

let made = 0;

/**
 * Returns a request id that sorts after those made before it. The server then finds without a read
 * that it is new, and stores it beside the last one.
 */
export function newRequestId(): string {
  made = (made + 1) % 36 ** 4;
  return `${Date.now().toString(36)}${made.toString(36).padStart(4, "0")}-${random()}`;
}

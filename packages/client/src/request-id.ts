/** Returns a random request id. `crypto.randomUUID` is missing in pages served without TLS. */
export function newRequestId(): string {
  return Array.from(crypto.getRandomValues(new Uint32Array(4)), (part) => part.toString(36)).join(
    "-",
  );
}

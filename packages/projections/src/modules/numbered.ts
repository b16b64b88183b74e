const uuid = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;

/**
 * Splits an id such as `task-7` into its prefix and number. Returns `undefined` for any other id,
 * including a UUID that happens to end in digits.
 */
export function splitNumberedId(id: string): { prefix: string; number: number } | undefined {
  const [, prefix, digits] = /^(.+)-(\d{1,15})$/s.exec(id) ?? [];
  return prefix === undefined || uuid.test(id) ? undefined : { prefix, number: Number(digits) };
}

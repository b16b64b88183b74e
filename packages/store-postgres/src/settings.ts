// The settings that the store's statements run under, and the SQL that restores the application's
// own. All are local to the transaction, so they work through a pooler and leave a user's pool
// unchanged.

/**
 * Planner settings that force index scans. Every query is a lookup or a range of one index, and the
 * statistics of tables that fill and drain within seconds would only mislead the planner.
 */
const indexesOnly = {
  enable_seqscan: "off",
  enable_bitmapscan: "off",
  enable_sort: "off",
  jit: "off",
  plan_cache_mode: "force_generic_plan",
};

const names = ["search_path", ...Object.keys(indexesOnly)].map((name) => `'${name}'`);

/**
 * Saves the application's settings in the custom setting `foldwork.theirs`, before the store's
 * local settings hide them.
 */
const saveTheirSettings = `select set_config('foldwork.theirs', array[${names.map((name) => `current_setting(${name})`)}]::text, true)`;

export function inSchema(schema: string): string {
  return `set local search_path = "${schema}"`;
}

/** The settings that the store's statements run under, by name. */
export function settingsIn(schema: string): Record<string, string> {
  return { search_path: `"${schema}"`, ...indexesOnly };
}

export function ourSettings(schema: string): string {
  const ours = Object.entries(settingsIn(schema)).map(
    ([name, value]) => `set local ${name} = ${value}`,
  );
  return [saveTheirSettings, ...ours].join("; ");
}

export const theirSettings = `select set_config(name, value, true) from unnest(array[${names}], current_setting('foldwork.theirs')::text[]) as theirs(name, value)`;

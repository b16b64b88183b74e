// Defines how built-in events are redacted. A field name means the same in every module, so fields
// are blanked by name. A test fails on any field that is neither listed here nor known to be kept.

import { isJsonObject, type Json } from "../kernel/json.ts";
import { ItemImported, LineKept } from "./items.ts";
import { RequestRecorded } from "./requests.ts";
import { RunMemberAdded } from "./runs.ts";
import { ScheduleCreated, ScheduleUpdated } from "./schedules.ts";

export const redactedText = "[redacted]";

type Blanks = Readonly<Record<string, Json>>;

const each = (names: string, blank: Json): Blanks =>
  Object.fromEntries(names.split(" ").map((name) => [name, blank]));

const everywhere: Blanks = {
  ...each("title description reason text detail lastError inputDigest", redactedText),
  ...each("data payload input output result receipt ref error defaults", null),
  refs: [],
  reasons: [redactedText],
};

/**
 * A schedule's `name` is free text, so it is redacted. The `name` in its `target` selects a job or
 * a handler, so it is kept.
 */
const ofSchedule = { ...everywhere, name: redactedText };

const byType: Readonly<Record<string, Blanks>> = {
  [RunMemberAdded.type]: { item: null },
  [ItemImported.type]: { origin: null, file: null },
  [LineKept.type]: { line: null },
  [ScheduleCreated.type]: ofSchedule,
  [ScheduleUpdated.type]: ofSchedule,
};

export function redactBuiltIn(type: string, data: Json): Json {
  if (type !== RequestRecorded.type) return blanked(data, byType[type] ?? everywhere);
  const { result, parts, ...request } = isJsonObject(data) ? data : {};
  return result === undefined && parts === undefined ? data : { ...request, redacted: true };
}

function blanked(value: Json, blanks: Blanks): Json {
  if (Array.isArray(value)) return value.map((one) => blanked(one, blanks));
  if (!isJsonObject(value)) return value;
  const fields = Object.entries(value).map(([name, part = null]) => [
    name,
    part !== null && Object.hasOwn(blanks, name)
      ? blanks[name]
      : blanked(part, name === "target" ? everywhere : blanks),
  ]);
  return Object.fromEntries(fields);
}

import type { Json } from "@foldwork/events";
import { canonicalJson, ItemCreated, propertyOf, redactedText, sameJson } from "@foldwork/events";
import { decodeForFold } from "../log/codec.ts";
import type { Replacement } from "./rewrite.ts";

/** A shorter text is found only where it is a whole value, since it may be part of any other. */
const shortestPart = 4;

/** A short word or number, such as a currency, a status or a price, is often equal by chance. */
const common = /^(?:[a-z]{1,7}|.{1,3}|-?\d{1,5}(?:\.\d\d?)?)$/i;

/** The values that a redaction takes away, by which their copies are recognised. */
export class Secrets {
  readonly #texts = new Set<string>();
  /** The canonical JSON of each other value, and of the objects and lists around them. */
  readonly #values = new Set<string>();

  /** Adds what the event has and its replacement lacks. */
  add({ event, ...next }: Replacement): this {
    const [old, left] = [decodeForFold(event), decodeForFold({ ...event, ...next })];
    // A job's title is its name unless it was given one, and that is no secret.
    const data =
      ItemCreated.is(old) && old.data.title === old.data.job
        ? { ...(old.data as object), title: null }
        : old.data;
    this.#addMissing(data, left.data);
    this.#addMissing(old.meta, left.meta);
    return this;
  }

  /** Those that give the data away wherever they stand. */
  distinctive(): Secrets {
    const secrets = new Secrets();
    for (const text of this.#texts) if (!common.test(text)) secrets.#texts.add(text);
    for (const json of this.#values)
      if (/^-?\d/.test(json) && !common.test(json)) secrets.#values.add(json);
    return secrets;
  }

  /** Whether a value that the user's code has returned has any of them. `judge` may decide for a part of it. */
  isIn(value: Json | undefined, judge: (part: Json) => boolean | undefined): boolean {
    if (value === undefined || value === null) return false;
    if (typeof value === "string") return this.#isInText(value);
    return (
      judge(value) ??
      (this.#values.has(canonicalJson(value)) ||
        (typeof value === "object" &&
          Object.entries(value).some(
            ([key, part]) => this.#texts.has(key) || this.isIn(part, judge),
          )))
    );
  }

  /** Whether the other's texts, objects or lists hold any of these. A lone number is too common to tell by. */
  areAmong(other: Secrets): boolean {
    return (
      [...other.#texts].some((text) => this.#isInText(text)) ||
      [...other.#values].some((json) => /^[[{]/.test(json) && this.#values.has(json))
    );
  }

  #isInText(text: string): boolean {
    if (this.#texts.has(text)) return true;
    for (const secret of this.#texts)
      if (secret.length >= shortestPart && text.includes(secret)) return true;
    return false;
  }

  #addMissing(old: Json | undefined, left: Json | undefined): void {
    if (
      old === undefined ||
      old === null ||
      old === "" ||
      typeof old === "boolean" ||
      sameJson(old, left)
    )
      return;
    if (typeof old === "string") return void (old === redactedText || this.#texts.add(old));
    if (typeof old === "number") return void this.#values.add(canonicalJson(old));
    const parts = Object.entries(old);
    if (parts.length > 0) this.#values.add(canonicalJson(old));
    for (const [key, part] of parts)
      this.#addMissing(part, propertyOf(left, key) as Json | undefined);
  }
}

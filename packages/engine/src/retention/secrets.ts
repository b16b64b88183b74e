import type { Json } from "@foldwork/events";
import { canonicalJson, ItemCreated, propertyOf, redactedText, sameJson } from "@foldwork/events";
import { decodeForFold } from "../log/codec.ts";
import type { Replacement } from "./rewrite.ts";

/**
 * The minimum length of a secret that is matched as a substring. A shorter one could occur in any
 * text, so it must match a whole value.
 */
const minSubstringLength = 4;

/**
 * Matches short words and numbers, such as a currency, a status or a price, which are often equal
 * by chance.
 */
const common = /^(?:[a-z]{1,7}|.{1,3}|-?\d{1,5}(?:\.\d\d?)?)$/i;

/** The values that a redaction removes, which are used to recognise copies of the data. */
export class Secrets {
  readonly #texts = new Set<string>();
  /** The canonical JSON of each removed number, and of each object or array that lost a value. */
  readonly #values = new Set<string>();

  /** Adds the values that are in the event but not in its replacement. */
  add({ event, ...next }: Replacement): this {
    const [old, left] = [decodeForFold(event), decodeForFold({ ...event, ...next })];
    // A job's default title is its name, which is not a secret.
    const data =
      ItemCreated.is(old) && old.data.title === old.data.job
        ? { ...(old.data as object), title: null }
        : old.data;
    this.#addMissing(data, left.data);
    this.#addMissing(old.meta, left.meta);
    return this;
  }

  /** Returns the secrets that are unlikely to match by chance: uncommon strings and numbers. */
  distinctive(): Secrets {
    const secrets = new Secrets();
    for (const text of this.#texts) if (!common.test(text)) secrets.#texts.add(text);
    for (const json of this.#values)
      if (/^-?\d/.test(json) && !common.test(json)) secrets.#values.add(json);
    return secrets;
  }

  /**
   * Whether a value returned by the user's code contains any secret. `judge` can override the
   * answer for a part of the value by returning a boolean.
   */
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

  /**
   * Whether the strings, objects or arrays of `other` contain any of these secrets. Numbers alone
   * are too common to count as a match.
   */
  areAmong(other: Secrets): boolean {
    return (
      [...other.#texts].some((text) => this.#isInText(text)) ||
      [...other.#values].some((json) => /^[[{]/.test(json) && this.#values.has(json))
    );
  }

  #isInText(text: string): boolean {
    if (this.#texts.has(text)) return true;
    for (const secret of this.#texts)
      if (secret.length >= minSubstringLength && text.includes(secret)) return true;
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

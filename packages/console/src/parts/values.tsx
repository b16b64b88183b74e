// How single values are shown.
import type { Lease } from "@foldwork/engine";
import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import { useScene } from "../scene.ts";
import { type Stated, statusOf } from "../status.ts";
import { relativeOf, timeOf, wordsOf } from "../words.ts";

export function Badge({ of }: { of: string | Stated }): JSX.Element {
  const state = typeof of === "string" ? of : statusOf(of).state;
  return <span class={`badge ${state}`}>{wordsOf(state)}</span>;
}

/** Shows why a row has its status, in red only if that is a fault. */
export function reasonView(of: Stated): JSX.Element | undefined {
  const { reason, isFault } = statusOf(of);
  return isFault ? (
    errorView(reason)
  ) : reason ? (
    <div class="note">
      <Long text={reason} />
    </div>
  ) : undefined;
}

/** Shows the start of a long text, and the rest on request. */
export function Long({ text, lines = 4 }: { text: string; lines?: number }): JSX.Element {
  const [isWhole, setWhole] = useState(false);
  const start = [
    ...text
      .slice(0, 200 * lines)
      .split("\n", lines)
      .join("\n"),
  ]
    .slice(0, 60 * lines)
    .join("");
  if (text.length <= 2 * start.length && text.split("\n").length <= 2 * lines) return <>{text}</>;
  return (
    <>
      {isWhole ? text : `${start}…`}{" "}
      <button type="button" class="link" aria-expanded={isWhole} onClick={() => setWhole(!isWhole)}>
        {isWhole ? "Show less" : "Show all"}
      </button>
    </>
  );
}

/**
 * Shows a time, both absolute and relative to now. `brief`, for tables, shows only the relative
 * time.
 */
export function Time({ of, brief }: { of: string; brief?: boolean }): JSX.Element {
  const relative = relativeOf(of, useScene().now);
  return (
    <time dateTime={of} title={timeOf(of)}>
      {brief ? relative : `${timeOf(of)} (${relative})`}
    </time>
  );
}

/** Rewrites the ISO timestamps in one of the engine's messages in the viewer's time zone. */
export function inLocalTime(message: string): string {
  return message.replace(/\d{4}-\d\d-\d\dT[\d:]{8}\.\d{3}Z/g, (iso) =>
    Number.isNaN(Date.parse(iso)) ? iso : timeOf(iso),
  );
}

export function Held({ lease: { owner, attempt, expiresAt } }: { lease: Lease }): JSX.Element {
  const isExpired = expiresAt !== null && expiresAt <= useScene().now;
  return (
    <span class={isExpired ? "bad" : undefined}>
      {owner}, attempt {attempt},{" "}
      {expiresAt === null
        ? "no expiry"
        : [isExpired ? "expired " : "until ", <Time of={expiresAt} />]}
    </span>
  );
}

/**
 * Shows a value as JSON. Returns `undefined` for `null` or `undefined`, so that a field or a cell
 * can be left out.
 */
export function jsonView(value: unknown): JSX.Element | undefined {
  if (value === null || value === undefined) return undefined;
  const line = JSON.stringify(value);
  return (
    <pre>
      <Long text={line.length <= 48 ? line : JSON.stringify(value, null, 2)} lines={12} />
    </pre>
  );
}

export function errorView(message: string | null | undefined): JSX.Element | undefined {
  return message ? (
    <div class="error">
      <Long text={message} />
    </div>
  ) : undefined;
}

/** A list of labelled values. Entries without a value are left out. */
export function Facts({ of }: { of: Readonly<Record<string, ComponentChildren>> }): JSX.Element {
  return (
    <dl>
      {Object.entries(of).map(
        ([name, fact]) =>
          (fact || fact === 0) && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{fact}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

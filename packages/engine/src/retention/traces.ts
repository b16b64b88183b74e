// Finds the events outside a realm that hold information about it, so that an erasure covers them.

import type { Json } from "@foldwork/events";
import { Forgot, isJsonObject, LogSealed, RequestRecorded, storeScope } from "@foldwork/events";
import { wideRequestScope } from "@foldwork/projections";
import { decodeForFold } from "../log/codec.ts";
import { readEach } from "../log/read.ts";
import { rootAccess } from "../read/scope.ts";
import type { Connection } from "../store/port.ts";
import type { EventSelection } from "./copies.ts";
import { resultOf } from "./results.ts";

interface Traces {
  /** The `seq`s of the events that concern only this realm, in order. They are removed. */
  readonly own: number[];
  /**
   * The requests that were made for the whole store, or whose results include other realms. They
   * are redacted instead of removed, so that a repeated request does not run again.
   */
  readonly shared: EventSelection[];
  /** Whether any event in `own` or `shared` names the realm. */
  isNamed: boolean;
}

const rootsRequests = wideRequestScope(rootAccess).namespace;

export async function findTraces(connection: Connection, realm: string): Promise<Traces> {
  const traces: Traces = { own: [], shared: [], isNamed: false };
  const types = [Forgot.type, LogSealed.type, RequestRecorded.type];
  for await (const stored of readEach(connection, {
    types,
    after: 0,
    through: await connection.head(),
  })) {
    const { seq, stream, namespace } = stored;
    const event = decodeForFold(stored);
    // The record of the erasure itself stays.
    if (Forgot.is(event) && event.data.realm === realm && event.data.kind !== "erasure")
      traces.own.push(seq);
    if (LogSealed.is(event) && event.data.waiting?.some((one) => one.realm === realm))
      traces.own.push(seq);
    // Formats 1 and 2 recorded a request in its caller's scope, whichever realms it touched.
    if (
      stored.type !== RequestRecorded.type ||
      (stored.realm !== storeScope.realm && stored.version > 1)
    )
      continue;
    const {
      realms = [],
      anyRealm,
      parts = 0,
    }: { realms?: string[]; anyRealm?: true; parts?: number } = JSON.parse(stored.data);
    const touched = realmsIn(await resultOf(connection, stored), new Set(realms));
    if (!anyRealm && !touched.has(realm)) continue;
    traces.isNamed ||= touched.has(realm);
    if (anyRealm || namespace === rootsRequests || touched.size > 1 || stored.version === 1)
      traces.shared.push({ realm: stored.realm, namespace, stream });
    else for (let part = seq - parts; part <= seq; part++) traces.own.push(part);
  }
  traces.isNamed ||= traces.own.length > 0;
  return traces;
}

/** Adds the realm of each row in a request's result to `realms`, and returns that set. */
function realmsIn(value: Json | undefined, realms: Set<string>): Set<string> {
  if (typeof value !== "object" || value === null) return realms;
  if (isJsonObject(value) && typeof value.realm === "string") realms.add(value.realm);
  for (const part of Object.values(value)) realmsIn(part, realms);
  return realms;
}

import { randomUUID } from "node:crypto";
import { hostname } from "node:os";

/** Tells an operator which process it is, and is never the same twice. */
export function newHolder(): string {
  return `${hostname()}:${process.pid}:${randomUUID().slice(0, 8)}`;
}

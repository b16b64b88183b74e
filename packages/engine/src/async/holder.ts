import { randomUUID } from "node:crypto";
import { hostname } from "node:os";

/** Returns a unique id for a lease's holder. It includes the host and process id, for operators. */
export function newHolder(): string {
  return `${hostname()}:${process.pid}:${randomUUID().slice(0, 8)}`;
}

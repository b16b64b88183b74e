import type { Role } from "@foldwork/events";
import type { OperationRight } from "@foldwork/machines";

const rightsOf: Record<Role, readonly OperationRight[]> = {
  read: ["read"],
  work: ["read", "comment", "work", "hold"],
  review: ["read", "comment", "review"],
  admin: ["read", "comment", "work", "hold", "review", "admin"],
};

export function hasRight(role: Role, right: OperationRight): boolean {
  return rightsOf[role].includes(right);
}

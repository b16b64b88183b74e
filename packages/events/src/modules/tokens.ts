import { z } from "zod";
import { defineEvent } from "../kernel/define.ts";

export const roles = ["read", "work", "review", "admin"] as const;
/** The role of an access token, which decides what its caller may do. */
export type Role = (typeof roles)[number];

const stream = ({ name }: { name: string }): string => `token/${name}`;

export const tokenFields = z.object({
  name: z.string(),
  role: z.enum(roles),
  realm: z.string().nullable(),
  namespace: z.string().nullable(),
  expiresAt: z.string().nullable(),
  projections: z.array(z.string()).readonly().optional(),
});

/** An access token was created. `hash` is the SHA-256 of its secret. */
export const TokenAdded = defineEvent({
  type: "foldwork.token_added",
  schema: tokenFields.extend({ hash: z.string() }),
  stream,
});

/** An access token was revoked. */
export const TokenRevoked = defineEvent({
  type: "foldwork.token_revoked",
  schema: z.object({ name: z.string() }),
  stream,
});

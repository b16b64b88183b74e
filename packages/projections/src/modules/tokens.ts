import { type Role, TokenAdded, TokenRevoked, tokenFields } from "@foldwork/events";
import { z } from "zod";
import { defineProjection, remove } from "../kernel/define.ts";
import { text, titled } from "./shared.ts";

/** A credential for callers over HTTP. The secret itself is not stored. */
export interface Token {
  /** The token's name, which is recorded as the owner, author and actor of its requests. */
  readonly name: string;
  readonly role: Role;
  /** The realm that the token can access, or `null` for every realm. */
  readonly realm: string | null;
  /** The namespace that the token can access, or `null` for every namespace. */
  readonly namespace: string | null;
  /** If set, the token can read these projections, and nothing else. */
  readonly projections?: readonly string[];
  readonly expiresAt: string | null;
  readonly createdAt: string;
}

export const tokenShape = { ...tokenFields.shape, createdAt: text };
export const tokenSchema: z.ZodType<Token> = titled("Token", tokenShape);

const key = ({ data }: { data: { name: string } }): string => data.name;

export const tokens = defineProjection({
  name: "requests.tokens",
  version: 1,
  schema: z.object({ hash: text, token: tokenSchema }),
  initial: (): { hash: string; token: Token } => ({
    hash: "",
    token: { name: "", role: "read", realm: null, namespace: null, expiresAt: null, createdAt: "" },
  }),
  indexes: { hash: ({ hash }) => [hash] },
})
  .on(TokenAdded, {
    key,
    reduce: (row, { data: { hash, ...token }, at }) =>
      void Object.assign(row, { hash, token: { ...token, createdAt: at } }),
  })
  .on(TokenRevoked, { key, reduce: () => remove });

import type { Token } from "@foldwork/engine";
import type { Command } from "commander";
import { each, oneOf, subcommand, time } from "../arguments.ts";
import type { Presentation, Printer } from "../derive/run.ts";
import { withEngine } from "../session.ts";

export function addTokenAdd(parent: Command): void {
  const examples = [
    "token add agent:a --role work",
    "token add principal:ada --role review --realm acme --expires +30d",
  ];
  subcommand(
    parent,
    "add <name>",
    "create a token and print its secret; --realm and --namespace narrow it",
    ...examples,
  )
    .requiredOption(
      "--role <role>",
      "read, work, review or admin",
      oneOf("read", "work", "review", "admin"),
    )
    .option("--projection <name>", "read this projection and nothing else; may be repeated", each)
    .option("--expires <time>", "when it ends", time)
    .option("--actor <who>", "who did it; stamped on its event")
    .action((name: string, _: object, command: Command) =>
      withEngine(
        command,
        async ({ root, out }) => {
          const { role, realm, namespace, expires: expiresAt, actor } = command.optsWithGlobals();
          const { token } = await root.tokens.add(name, {
            projections: command.opts().projection,
            role,
            realm,
            namespace,
            expiresAt,
            actor,
          });
          await out.value({ name, token }, token);
        },
        "create",
      ),
    );
}

const token: Printer<Token> = {
  noun: "token",
  columns: {
    name: (one) => one.name,
    role: (one) => one.role,
    realm: (one) => one.realm,
    namespace: (one) => one.namespace,
    projections: (one) => one.projections?.join(", "),
    expires: (one) => one.expiresAt,
  },
  line: ({ name }) => `${name} is revoked`,
};

export const tokens: Presentation = { printers: { Token: token }, specials: {} };

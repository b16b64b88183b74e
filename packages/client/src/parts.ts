// The parts of the client that the CLI and the console also use. Not part of the public API.

export { modulesOver } from "./modules.ts";
export { Transport } from "./transport.ts";

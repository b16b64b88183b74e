// Plain JavaScript, so that the scripts that tests run as processes can share it.
import { sqlite } from "foldwork/sqlite";

export function storeAt(address, options) {
  return sqlite(address, options);
}

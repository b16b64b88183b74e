// Plain JavaScript, so that the scripts that tests run as processes can share it.
import { postgres } from "foldwork/postgres";
import { sqlite } from "foldwork/sqlite";

export function storeAt(address, options) {
  return (address.startsWith("postgres") ? postgres : sqlite)(address, options);
}

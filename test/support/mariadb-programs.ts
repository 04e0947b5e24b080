import { join } from "node:path";
import { unpackDebian } from "./debian.ts";

const MARIADB_PACKAGES = [
  "mariadb-server",
  "mariadb-server-core",
  "mariadb-client",
  "mariadb-client-core",
  "mariadb-backup",
  "galera-4",
  "libaio1",
  "liburing2",
  "libnuma1",
  "libpmem1",
  "libndctl6",
  "libdaxctl1",
];

export const mariadbRoot = await unpackDebian("mariadb", MARIADB_PACKAGES);

/** What Debian's MariaDB needs to run from where it was unpacked. */
export const mariadbEnv = {
  PATH: `${join(mariadbRoot, "usr/sbin")}:${join(mariadbRoot, "usr/bin")}`,
  LD_LIBRARY_PATH: join(mariadbRoot, "usr/lib", process.arch === "arm64" ? "aarch64-linux-gnu" : "x86_64-linux-gnu"),
};

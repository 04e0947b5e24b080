import { join } from "node:path";
import { installProgramSet } from "../../../infra/programs/install.ts";
import { SYSTEM_PATH } from "../../../workers/platform/local/local-host.ts";
import { programs } from "../../support/programs.ts";
import { unpackDebian } from "../debian.ts";

const RCLONE = { name: "rclone", packages: ["rclone=1.73.3"] };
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

const binOf = async (set: typeof RCLONE) => join(await installProgramSet(set, { say: console.error }), "bin");

export const mariadbRoot = await unpackDebian("mariadb", MARIADB_PACKAGES);

/** The whole environment of the server, the agent and the baselines, so that all run the same programs. */
export const programEnv = {
  PATH: [
    join(mariadbRoot, "usr/sbin"),
    join(mariadbRoot, "usr/bin"),
    await binOf(RCLONE),
    programs.toolsBin,
    SYSTEM_PATH,
  ].join(":"),
  LD_LIBRARY_PATH: join(mariadbRoot, "usr/lib", process.arch === "arm64" ? "aarch64-linux-gnu" : "x86_64-linux-gnu"),
  AWS_EC2_METADATA_DISABLED: "true",
};

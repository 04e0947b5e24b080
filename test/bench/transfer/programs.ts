import { join } from "node:path";
import { installProgramSet } from "../../../infra/programs/install.ts";
import { SYSTEM_PATH } from "../../../workers/platform/local/machine.ts";
import { mariadbEnv } from "../../support/mariadb-programs.ts";
import { programs } from "../../support/programs.ts";

const RCLONE = { name: "rclone", packages: ["rclone=1.73.3"] };

const binOf = async (set: typeof RCLONE) => join(await installProgramSet(set, { say: console.error }), "bin");

/** The whole environment of the server, the agent and the baselines, so that all run the same programs. */
export const programEnv = {
  PATH: [mariadbEnv.PATH, await binOf(RCLONE), programs.toolsBin, SYSTEM_PATH].join(":"),
  LD_LIBRARY_PATH: mariadbEnv.LD_LIBRARY_PATH,
  AWS_EC2_METADATA_DISABLED: "true",
};

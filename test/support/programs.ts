import { join } from "node:path";
import { installProgramSet } from "../../infra/programs/install.ts";
import { installStackPrograms } from "../../infra/programs/stack-programs.ts";
import { ZSTD } from "./stock-tools.ts";

const say = console.error;
const stock = await installStackPrograms({ say });

/** The installed programs' folders. For any other pinned set, call `installProgramSet`. */
export const programs = {
  ...stock,
  /** A test run's set-up names its small servers here. Benchmarks keep the stock ones. */
  mysqlBin: process.env.REFLOAT_TEST_MYSQL_BIN ?? stock.mysqlBin,
  /** Stock zstd, to open what Refloat wrote without Refloat. */
  toolsBin: join(await installProgramSet(ZSTD, { say }), "bin"),
};

export function postgresBin(version: number): string {
  return programs.postgresBin.replace("{version}", String(version));
}

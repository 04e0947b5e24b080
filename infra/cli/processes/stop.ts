import { existsSync } from "node:fs";
import { Refusal } from "../../../shared/errors.ts";
import { readSettings } from "../../../shared/settings.ts";
import { homeAt } from "../../stack/home.ts";
import { stopHome } from "../../stack/leftovers.ts";

export async function stop(): Promise<void> {
  const home = homeAt(readSettings(process.env).home);
  if (!existsSync(home.pids)) {
    throw new Refusal("NoStack", `No stack has run in ${home.root}. Set REFLOAT_HOME to the stack's folder.`);
  }
  await stopHome(home);
  console.log(`Nothing runs in ${home.root} any more.`);
}

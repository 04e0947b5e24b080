import { chmod, copyFile, mkdir } from "node:fs/promises";
import { basename, isAbsolute, join } from "node:path";
import { Refusal } from "../../shared/errors.ts";
import { AGENT_ENV } from "../../workers/agent/protocol/protocol.ts";
import { refuseRelabel } from "./refuse-relabel.ts";

const LOADER = /^ld-(linux|musl)/;

/** Fills `dir` with what AGENT_COMMAND runs: the agent, this Node, and the loader and libraries that it uses. */
export async function installAgent(bundleDir: string, dir: string): Promise<void> {
  const serverPod = process.env[AGENT_ENV.besideUnlabelled];
  if (serverPod) await refuseRelabel(serverPod);

  const { sharedObjects } = process.report.getReport() as { sharedObjects: string[] };
  // The kernel's vDSO is listed too, without a path.
  const libraries = sharedObjects.filter(isAbsolute);
  const loader = libraries.find((path) => LOADER.test(basename(path)));
  if (!loader) {
    throw new Refusal(
      "NoLoader",
      `${process.execPath} is not a dynamically linked Linux program. Run install-agent in Refloat's image.`,
    );
  }

  const install = async (source: string, target: string): Promise<void> => {
    await copyFile(source, join(dir, target));
    // The database's container may run as another user.
    await chmod(join(dir, target), 0o755);
  };
  await mkdir(join(dir, "lib"), { recursive: true });
  await Promise.all([
    install(join(bundleDir, "agent.mjs"), "agent.mjs"),
    install(process.execPath, "node"),
    install(loader, "loader"),
    ...libraries.map((path) => install(path, join("lib", basename(path)))),
  ]);
}

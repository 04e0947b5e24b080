import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { Refusal } from "../../shared/errors.ts";
import type { KubeClient } from "../../shared/kube/kube-client.ts";
import type { Wake } from "../../shared/queue/work-key.ts";
import type { Settings } from "../../shared/settings.ts";
import { onKubernetes } from "../../workers/hosts/kubernetes-hosts.ts";
import { onMachine } from "../../workers/hosts/local/local-hosts.ts";
import { watchLocalProcesses } from "../../workers/platform/local/watch-processes.ts";
import type { Seams } from "../../workers/runtime/run.ts";

/** The build puts every chunk beside refloat.mjs, agent.mjs and supervisor.mjs. */
export const BUNDLE_DIR = dirname(fileURLToPath(import.meta.url));

export function choosePlatform(settings: Settings, kube: KubeClient, env: NodeJS.ProcessEnv): Seams {
  if (settings.platform === "kubernetes") {
    const name = env.REFLOAT_IMAGE;
    if (!name)
      throw new Refusal("BadSetting", "The kubernetes platform needs REFLOAT_IMAGE. Set it to Refloat's own image.");
    const agent = { name, pullPolicy: env.REFLOAT_IMAGE_PULL_POLICY || undefined };
    return onKubernetes({ kube, agent, upgradeImage: env.RELATED_IMAGE_PGUPGRADE || undefined });
  }
  const folder = (name: string): string => {
    const value = env[name];
    if (value) return value;
    const mend = "Run `npm start`, and source the env file that it names.";
    throw new Refusal("BadSetting", `The local platform needs ${name}, a folder of programs. ${mend}`);
  };
  const programs = {
    mysqlBin: folder("REFLOAT_MYSQL_BIN"),
    postgresBin: folder("REFLOAT_POSTGRES_BIN"),
  };
  return onMachine({ kube, home: settings.home, bundleDir: BUNDLE_DIR, programs });
}

/** Events of the platform that do not come through the API server. */
export function platformSources(settings: Settings): ((wake: (wake: Wake) => void) => () => void)[] {
  return settings.platform === "local" ? [watchLocalProcesses(settings.home)] : [];
}

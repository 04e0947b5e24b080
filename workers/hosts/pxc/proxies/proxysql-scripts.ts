import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { containerBasics } from "../../../platform/kubernetes/pod-basics.ts";
import type { PodPart } from "../pods/pod-part.ts";

/* ProxySQL's image has no `peer-list`. Percona's pods copy that, and their scripts, from the operator's image. */

export const SCRIPTS_DIR = "/opt/percona";
export const SCRIPTS_MOUNT = { name: "bin", mountPath: SCRIPTS_DIR };

const DEFAULT_IMAGE = "percona/percona-xtradb-cluster-operator:1.19.0";
/** Earlier scripts look for a custom configuration in another place, and would pass over it. */
const FIRST_MINOR = 19;

export function scriptsPart(cluster: PxcCluster): PodPart {
  const { proxysql = {}, initContainer = {} } = cluster.spec ?? {};
  const init = {
    name: "proxysql-init",
    image: scriptsImage(cluster),
    imagePullPolicy: proxysql.imagePullPolicy,
    command: ["/proxysql-init-entrypoint.sh"],
    volumeMounts: [SCRIPTS_MOUNT],
    ...containerBasics({
      resources: initContainer.resources ?? proxysql.resources,
      containerSecurityContext: initContainer.containerSecurityContext ?? proxysql.containerSecurityContext,
    }),
  };
  return { initContainers: [init], mounts: [{ ...SCRIPTS_MOUNT, source: { emptyDir: {} } }] };
}

export function scriptsProblem(cluster: PxcCluster): string | undefined {
  const image = scriptsImage(cluster);
  const minor = /:1\.(\d+)\.[^/]*$/.exec(image)?.[1];
  if (!minor || Number(minor) >= FIRST_MINOR) return undefined;
  const field = cluster.spec?.initContainer?.image ? "spec.initContainer.image" : "spec.initImage";
  return `${field} is ${image}, and ProxySQL's pods need the scripts of 1.${FIRST_MINOR} or newer. Remove it, or name a copy of ${DEFAULT_IMAGE}.`;
}

function scriptsImage({ spec }: PxcCluster): string {
  return spec?.initContainer?.image || spec?.initImage || DEFAULT_IMAGE;
}

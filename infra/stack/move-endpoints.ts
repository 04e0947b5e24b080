import type { Kind, KubeClient } from "../../shared/kube/kube-client.ts";
import { OPERATION_KINDS } from "../../shared/resources/operations/operation-kinds.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { httpUrl, type ServerState } from "./server-state.ts";

const KINDS: Kind[] = [pxcClusterKind, backupPolicyKind, ...OPERATION_KINDS];

/**
 * Objects record the storages' endpoints. When a storage server has had to take another port,
 * they are rewritten, so that old backups still restore. It runs while no worker does.
 */
export async function moveEndpoints(kube: KubeClient, { formerPorts, ports }: ServerState): Promise<void> {
  const moves = new Map(formerPorts.map(({ storage, port }) => [httpUrl(port), httpUrl(ports[storage])]));
  if (moves.size === 0) return;
  for (const kind of KINDS) {
    for (const object of await kube.list(kind)) {
      const before = JSON.stringify(object);
      const after = before.replace(/http:\/\/[\d.]+:\d+/g, (url) => moves.get(url) ?? url);
      if (after === before) continue;
      const { metadata, spec, status } = JSON.parse(after);
      const patched = await kube.patch(kind, metadata, { metadata: { annotations: metadata.annotations }, spec });
      if (status) await kube.replaceStatus(kind, { ...patched, status });
    }
  }
}

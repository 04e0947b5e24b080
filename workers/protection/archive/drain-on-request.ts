import { createHash } from "node:crypto";
import { withKeys } from "../../../shared/database/encryption/encryption.ts";
import { archiveStorage, identityOf, isArchiving } from "../../../shared/database/lookup.ts";
import { refOf } from "../../../shared/database/policy.ts";
import { DRAIN, OPERATION } from "../../../shared/resources/annotations.ts";
import type { PxcCluster } from "../../../shared/resources/percona/pxc-cluster.ts";
import { podOptions } from "../../hosts/task-input.ts";
import type { Run } from "../../runtime/run.ts";
import { ownerReference } from "../../runtime/run-task.ts";

/**
 * Archives all that the members of a paused cluster hold, one after another. The last leaves the request's value in
 * the archive's head, which proves to whoever asked that no commit is only on the volumes. True while under way.
 */
export async function drainOnRequest(run: Run<PxcCluster>): Promise<boolean> {
  const { object: cluster, services } = run;
  const { namespace, name, annotations = {} } = cluster.metadata;
  const { tasks, mysql } = services.platform;
  const request = annotations[DRAIN];
  if (!request || !cluster.spec?.pause || annotations[OPERATION] || !isArchiving(cluster)) return false;
  const { members, volumes = cluster.spec.pxc?.size ?? 1 } = await mysql.observe(cluster);
  if (members.length > 0) return true;

  const digest = createHash("sha256").update(`${cluster.metadata.uid}/${request}`).digest("hex").slice(0, 8);
  for (let member = volumes - 1; member >= 0; member--) {
    const id = { namespace, name: `drain${member}-${name.slice(0, 40)}-${digest}` };
    const status = await tasks.status(id);
    if (status.state === "succeeded") continue;
    if (status.state === "failed") {
      const message = `The last transactions of member ${member} could not be archived: ${status.message}`;
      await run.event({ type: "Warning", reason: "DrainFailed", message, once: id.name });
      if (!status.lasting) await tasks.removeAll(namespace, cluster.metadata.uid);
      return !status.lasting;
    }
    if (status.state === "missing") {
      const storage = await withKeys(services.kube, refOf(cluster), archiveStorage(cluster));
      await tasks.start({
        ...id,
        owner: ownerReference(cluster),
        wake: { queue: "archive", key: { kind: cluster.kind, namespace, name } },
        database: { engine: "mysql", cluster },
        member,
        action: "drainMember",
        pod: podOptions(cluster, cluster.spec.backup?.storages?.[cluster.spec.backup.pitr?.storageName ?? ""]),
        input: { database: identityOf(cluster), storage, drained: member === 0 ? request : undefined },
      });
    }
    return true;
  }
  return false;
}

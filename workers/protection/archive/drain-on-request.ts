import { createHash } from "node:crypto";
import { withKeys } from "../../../shared/database/encryption/encryption.ts";
import { refOf } from "../../../shared/database/kinds.ts";
import { archiveStorage, identityOf } from "../../../shared/database/lookup.ts";
import { ownerReference } from "../../../shared/kube/owner.ts";
import { DRAIN, OPERATION } from "../../../shared/resources/annotations.ts";
import { hostOf } from "../../hosts/host-of.ts";
import { podOptions } from "../../hosts/task-input.ts";
import type { DatabaseRun } from "../../runtime/run.ts";

/**
 * Archives all that the members of a paused database hold, one after another. The last leaves the request's value in
 * the archive's head, which proves to whoever asked that no commit is only on the volumes. True while under way.
 */
export async function drainOnRequest(run: DatabaseRun): Promise<boolean> {
  const { database, services } = run;
  const { namespace, name, annotations = {} } = database.metadata;
  const { tasks } = services.platform;
  const request = annotations[DRAIN];
  if (!request || !database.paused || annotations[OPERATION] || !database.archive.enabled) return false;
  const { members, volumes = database.members.size } = await hostOf(services, database).members();
  if (members.length > 0) return true;

  const digest = createHash("sha256").update(`${database.metadata.uid}/${request}`).digest("hex").slice(0, 8);
  for (let member = volumes - 1; member >= 0; member--) {
    const id = { namespace, name: `drain${member}-${name.slice(0, 40)}-${digest}` };
    const status = await tasks.status(id);
    if (status.state === "succeeded") continue;
    if (status.state === "failed") {
      const message = `The last transactions of member ${member} could not be archived: ${status.message}`;
      await run.event({ type: "Warning", reason: "DrainFailed", message, once: id.name });
      if (!status.lasting) await tasks.removeAll(namespace, database.metadata.uid);
      return !status.lasting;
    }
    if (status.state === "missing") {
      const storage = await withKeys(services.kube, refOf(database), archiveStorage(database));
      await tasks.start({
        ...id,
        owner: ownerReference(database),
        wake: { queue: "archive", key: { kind: database.kind, namespace, name } },
        database,
        member,
        action: "drainMember",
        pod: podOptions(database, database.storages[database.archive.storageName ?? ""]),
        input: { database: identityOf(database), storage, drained: member === 0 ? request : undefined },
      });
    }
    return true;
  }
  return false;
}

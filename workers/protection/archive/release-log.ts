import { LRUCache } from "lru-cache";
import { refOf } from "../../../shared/database/kinds.ts";
import { logHeldOf, withLogHeld } from "../../../shared/database/log-held.ts";
import { ownerReference } from "../../../shared/kube/owner.ts";
import { LOG_HELD, OPERATION } from "../../../shared/resources/annotations.ts";
import { annotate } from "../../hosts/annotate.ts";
import { hostOf } from "../../hosts/host-of.ts";
import { accessTo } from "../../hosts/task-input.ts";
import type { DatabaseRun } from "../../runtime/run.ts";

const RETRY_MS = 30_000;
const RUNNING_RECHECK_MS = 500;

/** Comes before an archiver that makes a slot, so that the slot is remembered even once the policy is gone. */
export async function noteLogHeld(run: DatabaseRun): Promise<void> {
  const { database } = run;
  if (!database.archive.hold) return;
  run.object = (await annotate(run.services.kube, database, withLogHeld(database))).source;
}

/** Takes the archive's slot off the members of a database that is no longer archived. Returns when to look again, until that is done. */
export async function releaseLog(run: DatabaseRun): Promise<number | undefined> {
  const { database, services } = run;
  const { namespace, name, uid, annotations = {} } = database.metadata;
  const { tasks } = services.platform;
  if (!logHeldOf(database) || database.archive.enabled || database.leaving) return undefined;
  const view = await hostOf(services, database).members();
  const ready = view.members.filter((member) => member.ready);
  if (annotations[OPERATION] || ready.length === 0) return RETRY_MS;
  const id = { namespace, name: `release-${name.slice(0, 40)}-${uid.slice(0, 8)}` };
  const status = await tasks.status(id);
  if (status.state === "missing") {
    const input = { access: accessTo({ ...view, members: ready }) };
    const wake = { queue: "archive" as const, key: refOf(database) };
    await tasks.start({
      ...id,
      owner: ownerReference(database),
      wake,
      database,
      member: 0,
      apart: true,
      action: "releaseLog",
      input,
    });
  }
  if (status.state !== "succeeded" && status.state !== "failed") return RUNNING_RECHECK_MS;
  if (status.state === "failed") {
    const message = `The archive's replication slot could not be dropped, so the server keeps WAL up to its bound: ${status.message}`;
    await run.event({ type: "Warning", reason: "SlotNotDropped", message, once: status.reason });
  }
  const isDone = status.state === "succeeded" && ready.length >= view.wanted;
  // The task's end would wake the next attempt at once.
  if (!isDone && !isDue(id.name)) return RETRY_MS;
  await tasks.removeAll(namespace, uid);
  if (!isDone) return RUNNING_RECHECK_MS;
  run.object = (await annotate(services.kube, database, { [LOG_HELD]: null })).source;
  return undefined;
}

const waiting = new LRUCache<string, number>({ max: 10_000 });

/** True once a task has been seen ended for a whole pause. */
function isDue(task: string): boolean {
  const since = waiting.get(task) ?? Date.now();
  waiting.set(task, since);
  return Date.now() - since >= RETRY_MS && waiting.delete(task);
}

import { splitAvoided } from "../../../shared/database/avoided.ts";
import type { Database } from "../../../shared/database/database.ts";
import { storedDefinition } from "../../../shared/database/definition/definition.ts";
import { getDatabase } from "../../../shared/database/kinds.ts";
import { serverTimelineOf, withPresentArchive } from "../../../shared/database/lineage.ts";
import { identityOf, requireNamedDatabase, storedKind } from "../../../shared/database/lookup.ts";
import { extendChain } from "../../../shared/database/operations/incrementals.ts";
import { msOf } from "../../../shared/recovery/timeline.ts";
import { ARCHIVE_PROBLEM, BACKUP_CHAIN, BACKUP_POINT, OPERATION } from "../../../shared/resources/annotations.ts";
import type { StorageSpec } from "../../../shared/resources/policy/storage-spec.ts";
import { claimOf } from "../../../shared/storage/storage-from-spec.ts";
import type { ServerReport } from "../../agent/protocol/protocol.ts";
import type { Member, MembersView } from "../../hosts/host.ts";
import { hostOf } from "../../hosts/host-of.ts";
import { accessTo, podOptions } from "../../hosts/task-input.ts";
import { runTask, type TaskPlan } from "../../runtime/run-task.ts";
import { CONTINUE, fail, type Outcome, wait } from "../../runtime/step.ts";
import { adoptKeys } from "./adopt-keys.ts";
import { onlyTasksReach } from "./destination.ts";
import { leaveAvoidedMember, moveToHolder } from "./leave-member.ts";
import { type BackupRun, type BackupStep, destinationFor, notedDatabase, storedNotes } from "./notes.ts";

interface Source {
  database: Database;
  view: MembersView;
  member: Member;
}

const HOUR = 3600;
const DEFAULT_RETRIES = 10;

/** Picks the highest ready member, since clients write to the lowest. An avoided member is the last resort. */
export function chooseMember(database: Database, members: Member[]): Member | undefined {
  // A replica may lag, filter or have rows of its own. The task finds out if another member is the primary by now.
  if (database.replicated) return members.find((member) => member.ready);
  const { preferred, avoided } = splitAvoided(database, members);
  return [...avoided, ...preferred].findLast((member) => member.ready);
}

export const awaitDatabase: BackupStep = {
  name: "await-database",
  state: "Starting",
  deadlineSeconds: (run) => run.notes.limits?.starting ?? HOUR,
  cancellable: true,
  async run(run) {
    const source = await findSource(run);
    return "next" in source ? source : CONTINUE;
  },
};

export const copyDatabase: BackupStep = {
  name: "copy",
  state: "Running",
  deadlineSeconds: (run) => run.notes.limits?.active ?? 48 * HOUR,
  followsProgress: (run) => run.notes.limits?.active === undefined,
  cancellable: true,
  run: async (run) =>
    (await leaveAvoidedMember(run)) ??
    runTask(run, {
      action: "takeBackup",
      prefix: "xb",
      doing: "Copying the database.",
      retries: run.notes.limits?.retries ?? DEFAULT_RETRIES,
      pendingSeconds: run.notes.limits?.running,
      async prepare() {
        const source = await findSource(run);
        if ("next" in source) return suspend(run, source);
        await adoptKeys(run, source.database);
        const { ordinal, name } = source.member;
        const annotations = withPresentArchive(run.object, source.database);
        if (annotations && !source.database.metadata.annotations?.[ARCHIVE_PROBLEM])
          await run.patchMetadata({ annotations });
        const instances = source.view.names && [...new Set(run.notes.instances).add(name)];
        await run.note({
          members: [...new Set(run.notes.members).add(ordinal)],
          instances,
          source: name,
          suspendedAt: undefined,
        });
        return planCopy(run, source);
      },
      neverStarted: () => run.note({ members: [] }),
      async done(result) {
        if ("moveTo" in result) return moveToHolder(run, result);
        const { stored, server, warning, point } = result;
        if (warning) await run.event({ type: "Warning", ...warning, once: warning.reason });
        if (server) await recordServer(run, server, point.consistentAt);
        const chain = extendChain(
          stored.shares ? run.notes.base?.chain : undefined,
          point.consistentAt,
          stored.storedBytes,
        );
        await run.patchMetadata({
          annotations: { [BACKUP_POINT]: JSON.stringify(point), [BACKUP_CHAIN]: JSON.stringify(chain) },
        });
        // The task that succeeded has tidied its own member.
        await run.note({
          ...storedNotes(run, stored),
          warning: warning?.message,
          members: run.progress.retry ? run.notes.members : [],
        });
        return CONTINUE;
      },
    }),
};

/** One task for each member on which a copy may have been killed. */
export const tidyMembers: BackupStep = {
  name: "tidy-members",
  state: "Running",
  deadlineSeconds: 600,
  skip: (run) => !run.notes.members?.length,
  async run(run) {
    const { kube } = run.services;
    const { uid } = run.object.metadata;
    const database = await getDatabase(kube, notedDatabase(run));
    if (!database) return CONTINUE;
    const storage = run.noted("storage");
    const discard =
      run.progress.failure && onlyTasksReach(run) ? { storage, folder: run.noted("folder"), failed: true } : undefined;
    const { instances } = run.notes;
    for (const member of instances?.keys() ?? run.noted("members")) {
      const outcome = await runTask(run, {
        action: "tidyBackup",
        prefix: `tidy${member}`,
        doing: "Cleaning up on the database's volume.",
        pendingSeconds: 120,
        async prepare() {
          const view = await hostOf(run.services, database).members();
          const access = accessTo(
            view,
            view.members.filter(({ ordinal }) => ordinal === member),
          );
          return {
            database,
            member,
            instance: instances?.[member],
            claimName: discard && claimOf(storage),
            pod: podOptions(database, discard && storage.type === "s3" ? storageBlock(run, database) : undefined),
            input: { owner: uid, access, discard },
          };
        },
      });
      if (outcome.next !== "continue") return outcome;
    }
    return CONTINUE;
  },
};

/** Without an archiver, only a backup tells which timeline such a server is on. A later change knows better. */
async function recordServer(run: BackupRun, server: ServerReport, seenAt: string): Promise<void> {
  const database = await getDatabase(run.services.kube, notedDatabase(run));
  if (!database || database.metadata.annotations?.[OPERATION] || msOf(serverTimelineOf(database)?.since) > msOf(seenAt))
    return;
  await hostOf(run.services, database).record?.(server);
}

/** Waits as Suspended until a member is ready for the copy to start again, or fails at the suspended deadline. */
async function suspend(run: BackupRun, outcome: Outcome): Promise<Outcome> {
  if (outcome.next !== "wait") return outcome;
  if (!run.notes.suspendedAt) await run.note({ suspendedAt: new Date(run.now).toISOString() });
  const limit = run.notes.limits?.suspended ?? Number.POSITIVE_INFINITY;
  if (run.now - Date.parse(run.noted("suspendedAt")) <= limit * 1000) return { ...outcome, reason: "Suspended" };
  return fail("DeadlineExceeded", `Gave up after being suspended for ${limit} s. ${outcome.message}`);
}

async function findSource(run: BackupRun): Promise<Source | Outcome> {
  const database = await requireNamedDatabase(run.services.kube, run.object.metadata.namespace, notedDatabase(run));
  const { name, annotations } = database.metadata;
  const notYet = (why: string): Outcome => wait("ClusterNotReady", `Waiting for cluster ${name}, ${why}`, 1000);
  if (annotations?.[OPERATION]) return notYet(`which ${annotations[OPERATION]} has stopped.`);
  if (database.paused) return notYet(`which is paused. ${database.terms.resume}`);
  const view = await hostOf(run.services, database).members();
  const holder = view.members.find(({ name, ready }) => ready && name === run.notes.holder);
  const member = holder ?? chooseMember(database, view.members);
  if (!member) return notYet(`which has no ready member. ${view.members[0]?.problem ?? ""}`.trim());
  return { database, view, member };
}

async function planCopy(run: BackupRun, { database, view, member }: Source): Promise<TaskPlan<"takeBackup">> {
  const { metadata } = run.object;
  const { containerOptions } = run.notes;
  const storage = run.noted("storage");
  const block = storageBlock(run, database);
  const pod = podOptions(database, block, containerOptions);
  const labels = {
    type: "xtrabackup",
    cluster: database.metadata.name,
    "backup-name": metadata.name.slice(0, 63).replace(/[.-]+$/, ""),
    ...pod.labels,
  };
  const peers = view.members.flatMap(({ name, ready, host, port }) => (ready ? { name, address: { host, port } } : []));
  const writerAway = !view.members.some(({ ordinal, ready }) => ordinal === 0 && ready);
  const extraArgs = (containerOptions ?? block?.containerOptions)?.args?.xtrabackup ?? [];
  return {
    database,
    member: member.ordinal,
    instance: view.names && member.name,
    claimName: claimOf(storage),
    // During a roll-out members differ, and an older backup program may refuse a newer server.
    pod: { ...pod, labels, image: member.revision?.image },
    input: {
      owner: metadata.uid,
      database: identityOf(database),
      access: accessTo(view, [member]),
      kind: storedKind(database),
      definition: await storedDefinition(run.services.kube, database),
      choice: view.wanted > 1 || view.replicated ? { member: member.name, peers, writerAway } : undefined,
      storage,
      ...destinationFor(run),
      extraArgs,
    },
  };
}

export function storageBlock(run: BackupRun, database: Database): StorageSpec | undefined {
  return database.storages[run.noted("shown").storageName ?? ""];
}

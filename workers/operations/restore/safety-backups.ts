import type { Database } from "../../../shared/database/database.ts";
import { readingKeys } from "../../../shared/database/encryption/encryption.ts";
import { engineMark, refOf } from "../../../shared/database/kinds.ts";
import { locateBackup } from "../../../shared/database/operations/locate.ts";
import {
  AWAIT_SAFETY,
  isStored,
  type Safety,
  safetyBackupName,
  safetyOf,
} from "../../../shared/database/operations/safety-backups.ts";
import type { ObjectName } from "../../../shared/kube/kube-client.ts";
import { DELETE_FINALIZERS, SAFETY_BACKUP } from "../../../shared/resources/annotations.ts";
import { type Backup, backupKind } from "../../../shared/resources/operations/backup.ts";
import { databaseNamedBy, hasEnded, targeting } from "../../../shared/resources/operations/operation-kinds.ts";
import { readProgress } from "../../../shared/resources/operations/progress.ts";
import type { BackupPlace, KeptData } from "../../agent/protocol/tasks.ts";
import { hostOf } from "../../hosts/host-of.ts";
import { runTask } from "../../runtime/run-task.ts";
import { CONTINUE, fail, type Outcome, wait } from "../../runtime/step.ts";
import { whereTheFilesAre } from "../backup/safety-backup.ts";
import { HOUR, memberName, type RestoreRun, type RestoreStep } from "./notes.ts";
import { awaitStop } from "./stage-and-swap.ts";
import { besideMember, planDataTask, safetyStorage, targetDatabase } from "./target-database.ts";

/* The data that a restore replaces becomes a Backup of its own, which that kind's workflow stores. */

const RECHECK_MS = 500;
const UNSERVED_SECONDS = 120;

export const setDataAside: RestoreStep = {
  name: "set-aside",
  state: "Restoring",
  deadlineSeconds: 6 * HOUR,
  skip: (run) => !run.notes.inPlace,
  run: (run) =>
    runTask(run, {
      action: "setDataAside",
      doing: "The volume has no room to stage, so the present data gets its safety backup first.",
      async prepare() {
        const stopped = await awaitStop(run, await targetDatabase(run));
        return stopped.next === "continue" ? planDataTask(run) : stopped;
      },
      done: ({ kept }) => run.note({ kept: { ...run.notes.kept, 0: kept ?? null } }).then(() => CONTINUE),
    }),
};

export const makeRoom: RestoreStep = {
  name: "safety-first",
  state: "Restoring",
  deadlineSeconds: 96 * HOUR,
  followsProgress: true,
  skip: (run) => !run.notes.inPlace || !run.notes.kept?.[0],
  run: (run) => storeNow(run, 0, "The present data cannot make room", (safety) => run.note({ safety })),
};

/** Waits, with the database down, until a member's files are stored and off its volume. */
export async function storeNow(
  run: RestoreRun,
  member: number,
  consequence: string,
  notePlace: (place: BackupPlace) => Promise<unknown>,
): Promise<Outcome> {
  const backup = await safetyBackupOf(run, member, { urgent: true });
  if (!hasEnded(backup) && !isUnserved(run, backup)) return storing(backup);
  if (isStored(backup)) {
    const { storage, folder } = locateBackup(backup.status ?? {}, undefined, `${backup.metadata.name}'s status`);
    const keys = await readingKeys(run.services.kube, [backup, await targetDatabase(run)]);
    await notePlace({ storage: { ...storage, ...keys }, folder });
    if (readProgress(backup)?.notes.dropped) return CONTINUE;
  }
  const why = readProgress(backup)?.failure?.message ?? readProgress(backup)?.warning ?? causeOf(backup);
  return fail("SafetyBackupFailed", `${consequence}, since it has no safety backup: ${why}`);
}

/** The old data is back, so its safety backup must not pass for that of a restore which took effect. */
export const withdrawSafetyBackup: RestoreStep = {
  name: "withdraw-safety",
  state: "Starting Cluster",
  deadlineSeconds: 300,
  skip: (run) => membersWithOldData(run).length === 0,
  async run(run) {
    for (const member of membersWithOldData(run)) await run.services.kube.delete(backupKind, idOf(run, member));
    return CONTINUE;
  },
};

function membersWithOldData({ notes: { kept, undone, returned = {} } }: RestoreRun): number[] {
  const others = Object.keys(returned).filter((member) => returned[member]);
  return [...(kept?.[0] && undone?.erased === false ? [0] : []), ...others.map(Number)];
}

export const keepOldData: RestoreStep = {
  name: "keep",
  state: "Starting Cluster",
  deadlineSeconds: 6 * HOUR,
  skip: (run) => run.progress.failure !== undefined,
  async run(run) {
    const database = await targetDatabase(run);
    const problems: string[] = [];
    for (const member of [0, ...run.noted("stopping").drain]) {
      // A replica without the guard may be running.
      if (member > 0 && run.notes.guarded?.[member] === false) continue;
      const outcome = await keepMember(run, database, member);
      if (outcome.next === "wait") return outcome;
      const fate =
        member === 0
          ? `stays in the folder restore-${run.progress.uid}/previous of its work folder`
          : "stays on its volume";
      if (outcome.next === "fail")
        problems.push(
          `The old data of ${memberName(run, member)} has no safety backup, and ${fate}: ${outcome.message}`,
        );
      else if (run.notes.kept?.[member]) await safetyBackupOf(run, member);
    }
    if (holdsOthersBack(run) && !run.notes.names) problems.push(howToRejoin(run, database));
    return problems.length > 0 ? fail("NoSafetyBackup", problems.join(" ")) : CONTINUE;
  },
};

/** Whether only member 0 may start. A rejoining member's data is overwritten, so none rejoins while any is unsaved. */
export function holdsOthersBack({ notes: { stopping, kept, names, rebuilt }, progress }: RestoreRun): boolean {
  if (progress.failure) return stopping?.wasAlone === true;
  return stopping?.drain.some((member) => (names ? !rebuilt?.[member] : kept?.[member] === undefined)) ?? false;
}

export function howToRejoin(run: RestoreRun, database: Database): string {
  const otherwise = hostOf(run.services, database).howToRejoin();
  return `So ${memberName(run, 0)} serves alone. Mend the cause and restore to latest, or ${otherwise}`;
}

/** Waits until the other members' old data is stored, since they need the room for their state transfers. */
export const awaitOthersStored: RestoreStep = awaitStored("await-room", (member) => member > 0);

/** This step runs after the database is released, so that a long upload holds up no other restore, nor an undo. */
export const awaitSafetyBackups: RestoreStep = awaitStored(AWAIT_SAFETY, () => true);

export async function keepMember(run: RestoreRun, database: Database, member: number): Promise<Outcome> {
  // A restore in place has already noted member 0, but still needs that member's task to tidy up.
  if (run.notes.kept?.[member] !== undefined && !(member === 0 && run.notes.inPlace)) return CONTINUE;
  if (member > 0 && !(await hostOf(run.services, database).hasVolume(member))) {
    await run.note({ kept: { ...run.notes.kept, [member]: null } });
    return CONTINUE;
  }
  const { swap, kept } = run.notes;
  const first = run.notes.first ?? {
    first: kept?.[0]?.point,
    settings: kept?.[0]?.settings,
    stoppedAt: swap?.stoppedAt,
  };
  const input = { owner: run.progress.uid, into: run.noted("request").into, member, ...first };
  return runTask(run, {
    action: "keepOldData",
    prefix: `keep${member}`,
    doing: `${swap ? "The restored database answers. " : ""}Keeping the old data of ${memberName(run, member)}.`,
    pendingSeconds: member > 0 ? 120 : undefined,
    prepare: async () => ({ ...besideMember(run, database, member), input }),
    async done({ kept }) {
      // An earlier note wins, since a restore in place has already made its safety backup.
      await run.note({ kept: { ...run.notes.kept, [member]: run.notes.kept?.[member] ?? kept ?? null } });
      return CONTINUE;
    },
  });
}

function awaitStored(name: string, isMeant: (member: number) => boolean): RestoreStep {
  const membersOf = ({ notes }: RestoreRun): number[] =>
    Object.entries(notes.kept ?? {}).flatMap(([member, kept]) =>
      kept && isMeant(Number(member)) ? Number(member) : [],
    );
  return {
    name,
    state: "Starting Cluster",
    deadlineSeconds: 96 * HOUR,
    followsProgress: true,
    skip: (run) => run.progress.failure !== undefined || membersOf(run).length === 0,
    async run(run) {
      const safetyReport: string[] = [];
      for (const member of membersOf(run)) {
        const backup = await run.services.kube.get(backupKind, idOf(run, member));
        // A failing storage must not keep a restore that has taken effect from reporting success.
        const isStuck =
          (backup && (backup.status?.error !== undefined || run.notes.swap?.outage || isUnserved(run, backup))) ||
          run.object.metadata.deletionTimestamp !== undefined;
        if (backup && !hasEnded(backup) && !isStuck) return storing(backup, "The restored database answers. ");
        safetyReport.push(backup ? describe(backup) : `The safety backup of member ${member} has been deleted.`);
      }
      await run.note({ safetyReport });
      return CONTINUE;
    },
  };
}

function describe(backup: Backup): string {
  const { metadata, status } = backup;
  const { member = 0, instance } = safetyOf(backup) ?? {};
  const point = instance && member > 0 ? `--backup ${metadata.name}` : "--undo";
  const undo = `\`refloat restore ${databaseNamedBy(backup)?.name} ${point}\` brings it back.`;
  if (isStored(backup))
    return `The replaced data is in safety backup ${metadata.name}, at ${status?.destination}. ${undo}`;
  const cause = readProgress(backup)?.failure?.message ?? status?.error ?? causeOf(backup);
  const state = hasEnded(backup) ? "is not stored" : "is not stored yet";
  return `Safety backup ${metadata.name} ${state}: ${cause} ${whereTheFilesAre(backup)} Until then, ${undo}`;
}

function isUnserved(run: RestoreRun, { metadata, status }: Backup): boolean {
  return !status && run.now - Date.parse(metadata.creationTimestamp) > UNSERVED_SECONDS * 1000;
}

function causeOf({ spec, status }: Backup): string {
  if (!status) return "No worker has taken it up. Take Backup out of REFLOAT_DISABLED_KINDS.";
  return spec?.storageName ? `${status.progress}` : "The cluster has no storage.";
}

function storing({ metadata, status }: Backup, before = ""): Outcome {
  const progress = status?.progress ?? "It is about to start.";
  return wait("StoringSafetyBackup", `${before}Waiting for safety backup ${metadata.name}: ${progress}`, RECHECK_MS);
}

function idOf(run: RestoreRun, member: number): ObjectName {
  const { namespace, name } = run.noted("request").into;
  return { namespace, name: safetyBackupName(name, run.progress.uid, member) };
}

/** Gets or creates a member's safety backup. The backup has no owner, since it outlasts the restore's object. */
async function safetyBackupOf(run: RestoreRun, member: number, { urgent }: { urgent?: boolean } = {}): Promise<Backup> {
  const { kube } = run.services;
  const id = idOf(run, member);
  const existing = await kube.get(backupKind, id);
  if (existing) return existing;
  const database = await targetDatabase(run);
  const { point, folder } = run.noted("kept")[member] as KeptData;
  const safety: Safety = {
    restore: run.reference,
    owner: run.progress.uid,
    member,
    instance: run.notes.names?.[member],
    folder,
    urgent,
    point,
  };
  return kube.create(backupKind, {
    metadata: {
      ...id,
      annotations: { [SAFETY_BACKUP]: JSON.stringify(safety), ...engineMark(database) },
      finalizers: [DELETE_FINALIZERS[0]],
    },
    spec: {
      ...targeting(refOf(database)),
      storageName: await safetyStorage(run, database),
    },
  });
}

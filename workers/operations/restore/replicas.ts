import type { Database } from "../../../shared/database/database.ts";
import { readingKeys } from "../../../shared/database/encryption/encryption.ts";
import { otherSites } from "../../../shared/database/mirrors.ts";
import { findBackup } from "../../../shared/database/operations/backups.ts";
import { locateBackup } from "../../../shared/database/operations/locate.ts";
import { isStored, safetyBackupName } from "../../../shared/database/operations/safety-backups.ts";
import { withArchive } from "../../../shared/repository/archives.ts";
import { backupKind } from "../../../shared/resources/operations/backup.ts";
import { hasEnded } from "../../../shared/resources/operations/operation-kinds.ts";
import { claimOf } from "../../../shared/storage/storage-from-spec.ts";
import type { BackupPlace } from "../../agent/protocol/tasks.ts";
import { hostOf } from "../../hosts/host-of.ts";
import { accessTo, isReachable, whyUnreachable } from "../../hosts/task-input.ts";
import { runTask } from "../../runtime/run-task.ts";
import { CONTINUE, fail, type Outcome, wait } from "../../runtime/step.ts";
import { HOUR, memberName, type RestoreRun, type RestoreStep } from "./notes.ts";
import { noteFault, REPLICA_PENDING_SECONDS } from "./primary.ts";
import { holdsOthersBack, howToRejoin } from "./safety-backups.ts";
import { besideMember, planDataTask, targetDatabase } from "./target-database.ts";
import { letOthersRejoin } from "./wind-up.ts";

/*
 * A replica is rebuilt while its primary serves. MySQL's comes from the same backup and binlogs. It then stands where
 * the primary's own binlogs begin, so it can follow them with or without GTIDs.
 */

const MOST_CRASHES = 5;

/** Rebuilding may take hours, in which the primary's commits must be archived. */
export const resumeArchive: RestoreStep = {
  name: "resume-archive",
  state: "Starting Cluster",
  deadlineSeconds: HOUR,
  skip: (run) => run.progress.failure !== undefined || replicasOf(run).length === 0,
  run: (run) => letOthersRejoin(run).then(() => CONTINUE),
};

export const rebuildReplicas: RestoreStep = {
  name: "rebuild-replicas",
  state: "Starting Cluster",
  deadlineSeconds: 96 * HOUR,
  followsProgress: true,
  skip: (run) => run.progress.failure !== undefined || replicasOf(run).length === 0,
  async run(run) {
    const database = await targetDatabase(run);
    for (const member of replicasOf(run)) {
      if (run.notes.rebuilt?.[member] || run.notes.replicaFaults?.[member]) continue;
      const outcome = await rebuild(run, database, member);
      if (outcome.next === "wait") return outcome;
      if (outcome.next === "fail") await noteFault(run, member, outcome.message);
    }
    if (!holdsOthersBack(run)) return CONTINUE;
    const faults = faultsOf(run, replicasOf(run), "could not be rebuilt");
    return fail("ReplicasNotRebuilt", `${faults} ${howToRejoin(run, database)}`);
  },
};

export const attachReplicas: RestoreStep = {
  name: "attach-replicas",
  state: "Starting Cluster",
  deadlineSeconds: 24 * HOUR,
  followsProgress: true,
  skip: (run) => run.progress.failure !== undefined || replicasOf(run).length === 0 || holdsOthersBack(run),
  async run(run) {
    const database = await targetDatabase(run);
    const host = hostOf(run.services, database);
    for (const member of replicasOf(run)) {
      if (run.notes.attached?.[member] || run.notes.replicaFaults?.[member]) continue;
      const name = memberName(run, member);
      const outcome = await runTask(run, {
        action: "attachReplica",
        prefix: `attach${member}`,
        doing: `The restored database answers. Waiting for ${name} to replicate again.`,
        retries: 20,
        async prepare() {
          const view = await host.members();
          const replica = view.members.find((one) => one.name === name);
          const { crashes = 0, problem } = replica ?? {};
          if (crashes >= MOST_CRASHES || database.paused)
            return fail("ReplicaWillNotStart", problem ?? "It does not run.");
          if (!replica || !isReachable(replica))
            return wait(
              "RejoiningMembers",
              `The restored database answers. Waiting for ${name} to start. ${whyUnreachable(replica)}`.trim(),
              500,
            );
          return {
            ...besideMember(run, database, member),
            input: { access: accessTo(view), name, primary: memberName(run, 0) },
          };
        },
        done: () => run.note({ attached: { ...run.notes.attached, [member]: true } }).then(() => CONTINUE),
      });
      if (outcome.next === "wait") return outcome;
      if (outcome.next === "fail") await noteFault(run, member, outcome.message);
    }
    const faults = faultsOf(run, replicasOf(run), "has the restored data, but does not replicate");
    return faults ? fail("ReplicasNotAttached", faults) : CONTINUE;
  },
};

/** A replica may be ready only once it replicates, so this does not wait for it. */
export const startReplicas: RestoreStep = {
  name: "rejoin",
  state: "Starting Cluster",
  deadlineSeconds: HOUR,
  skip: (run) => !run.notes.stopping,
  run: (run) => letOthersRejoin(run).then(() => CONTINUE),
};

/** A member that was scaled away keeps the old data, and would serve it again after a scale-up. */
export const guardFormerMembers: RestoreStep = {
  name: "guard-former",
  state: "Starting Cluster",
  deadlineSeconds: 6 * HOUR,
  skip: (run) => run.progress.failure !== undefined || Object.keys(run.notes.former ?? {}).length === 0,
  async run(run) {
    const database = await targetDatabase(run);
    const faults: string[] = [];
    for (const [at, [name, isGuarded]] of Object.entries(run.noted("former")).entries()) {
      if (isGuarded) continue;
      const input = { owner: run.progress.uid, name, isPrimary: false };
      const outcome = await runTask(run, {
        action: "guardMember",
        prefix: `former${at}`,
        doing: `The restored database answers. Keeping ${name}, which was scaled away, from starting on the old data.`,
        pendingSeconds: REPLICA_PENDING_SECONDS,
        prepare: async () => ({ ...besideMember(run, database), instance: name, input }),
        done: () => run.note({ former: { ...run.notes.former, [name]: true } }).then(() => CONTINUE),
      });
      if (outcome.next === "wait") return outcome;
      if (outcome.next === "fail")
        faults.push(`${name} would start on the old data, so delete its claim before you scale up: ${outcome.message}`);
    }
    return faults.length > 0 ? fail("FormerMembersNotGuarded", faults.join(" ")) : CONTINUE;
  },
};

function rebuild(run: RestoreRun, database: Database, member: number): Promise<Outcome> {
  const name = memberName(run, member);
  return runTask(run, {
    action: "rebuildReplica",
    prefix: `rebuild${member}`,
    doing: `The restored database answers. Rebuilding ${name}.`,
    pendingSeconds: REPLICA_PENDING_SECONDS,
    async prepare() {
      if (run.notes.kept?.[member] === undefined) return fail("NoSafetyBackup", "Its old data could not be saved.");
      const { copy } = run.noted("swap");
      const {
        input: { into, passwords, replicated, clone, ownArchive, pitr },
        claimName,
      } = await planDataTask(run);
      const backup = await storedSource(run, database);
      if ("next" in backup) return backup;
      // The target is looked for where the primary found it, whatever has been archived since.
      const pinned = pitr && {
        ...pitr,
        timeline: copy.timeline,
        plannedOn: undefined,
        archives: ownArchive ? withArchive(pitr.archives, ownArchive) : pitr.archives,
      };
      const view = await hostOf(run.services, database).members();
      const input = {
        into,
        access: accessTo({ ...view, members: view.members.filter(({ ordinal }) => ordinal === 0) }),
        backup,
        pitr: pinned,
        passwords,
        replicated,
        clone,
        position: copy.position,
        first: run.notes.kept?.[0]?.point,
      };
      return { ...besideMember(run, database, member), claimName: claimName ?? claimOf(backup.storage), input };
    },
    done: () => run.note({ rebuilt: { ...run.notes.rebuilt, [member]: true } }).then(() => CONTINUE),
  });
}

/** A replica cannot read a safety backup on the primary's volume, so it waits until that is stored. */
async function storedSource(run: RestoreRun, database: Database): Promise<BackupPlace | Outcome> {
  const { kube } = run.services;
  const { backup, into } = run.noted("request");
  if ("storage" in backup) return backup;
  const name = safetyBackupName(into.name, backup.keptBy, 0);
  const safety = await findBackup(kube, { namespace: into.namespace, name }, backupKind.apiVersion);
  if (isStored(safety)) {
    const { storage, folder } = locateBackup(safety.status ?? {}, undefined, `${name}'s status`);
    return {
      storage: {
        ...storage,
        ...(await readingKeys(kube, [safety, database])),
        ...(await otherSites(kube, [database])),
      },
      folder,
    };
  }
  if (hasEnded(safety) || safety.status?.error)
    return fail("SafetyBackupFailed", `Safety backup ${name} is in no storage, and only the primary has its files.`);
  return wait("StoringSafetyBackup", `The restored database answers. Its replicas wait until ${name} is stored.`, 1000);
}

function replicasOf({ notes }: RestoreRun): number[] {
  return notes.stopping?.drain ?? [];
}

function faultsOf(run: RestoreRun, members: number[], what: string): string {
  const { replicaFaults = {} } = run.notes;
  return members
    .flatMap((member) => (replicaFaults[member] ? `${memberName(run, member)} ${what}: ${replicaFaults[member]}` : []))
    .join(" ");
}

import { type SystemUser, usersSecretName } from "../../../../shared/engines/mysql/system-users.ts";
import { Refusal } from "../../../../shared/errors.ts";
import type { KubeClient } from "../../../../shared/kube/kube-client.ts";
import { readAnnotation } from "../../../../shared/kube/read-annotation.ts";
import { type Secret, secretKind } from "../../../../shared/resources/core.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { podKind } from "../../../../shared/resources/workloads.ts";
import { hasEnded } from "../../../platform/kubernetes/pod-state.ts";
import { isOurs } from "../../../platform/kubernetes/write-object.ts";
import type { Run } from "../../../runtime/run.ts";
import type { Capability, Findings } from "../cluster/capability.ts";
import { problemsWith, REPORT_RECHECK_MS, refreshFiles, servingMembers } from "../cluster/member-files.ts";
import { internalSecretName } from "../objects/names.ts";
import { findWorkload } from "../objects/owned-objects.ts";
import {
  changedUsers,
  isAtRest,
  planRotation,
  ROTATION,
  type RotationStep,
  rotationSchema,
  type Situation,
} from "./plan-rotation.ts";

const HOLDERS_RECHECK_MS = 2000;
/** MySQL's limit for a channel's password. MariaDB's is higher. */
const LONGEST_REPLICATION_PASSWORD = 32;

/** Brings the users Secret's passwords into effect. No server restarts, so it needs no Lease. */
export const passwordRotation: Capability = {
  name: "password-rotation",
  async tend({ run, view }) {
    const { kube } = run.services;
    const { namespace, name } = run.object.metadata;
    const users = await kube.get(secretKind, { namespace, name: usersSecretName(run.object) });
    const secret = await kube.get(secretKind, { namespace, name: internalSecretName(name) });
    if (!users || !secret) return {};
    const [wanted, internal] = [users.data ?? {}, secret.data ?? {}];
    const rotation = readAnnotation(secret, ROTATION, rotationSchema);
    const changed = changedUsers(wanted, internal);
    if (isAtRest(wanted, internal, rotation)) return {};
    const statefulSet = await findWorkload(kube, run.object.metadata, "pxc");
    if (statefulSet && !isOurs(statefulSet)) return {};
    if (!rotation || rotation.step === "accept") refuseUnusable(users, changed);

    const serving = await servingMembers(kube, run.object);
    const step = planRotation({
      wanted,
      internal,
      rotation,
      members: view.members.map((member) => {
        const found = serving.find((other) => other.name === member.name);
        return { name: member.name, serves: Boolean(found), reached: found?.inEffect.passwords };
      }),
      holders: rotation && rotation.step !== "discard" ? await holdersOf(kube, run.object, rotation.users) : [],
      newRevision: secret.metadata.resourceVersion,
    });
    const subject = `The passwords in Secret ${users.metadata.name}`;
    switch (step.next) {
      case "write":
        return write(run, secret, step, subject);
      case "await-holders": {
        const note = `${subject} are in effect. The old ones work until these pods have ended: ${step.names.join(", ")}.`;
        return { notes: [note], recheckMs: HOLDERS_RECHECK_MS };
      }
      case "await-members": {
        const behind = serving.filter((member) => step.names.includes(member.name));
        await refreshFiles(kube, behind);
        const problems = problemsWith(behind, "passwords", "cannot set a password");
        return { pending: [`${subject} are being applied.`, ...problems], recheckMs: REPORT_RECHECK_MS };
      }
    }
  },
};

async function write(
  run: Run<PxcCluster>,
  { metadata }: Secret,
  { data, rotation, finished }: RotationStep & { next: "write" },
  subject: string,
): Promise<Findings> {
  const annotations = { [ROTATION]: rotation ? JSON.stringify(rotation) : null };
  const patch = { metadata: { resourceVersion: metadata.resourceVersion, annotations }, data };
  await run.services.kube.patch(secretKind, metadata, patch);
  if (rotation?.step === "switch") {
    const { namespace, name } = run.object.metadata;
    await run.services.enqueue({ queue: "archive", key: { kind: run.object.kind, namespace, name } });
  }
  if (finished?.length) {
    const message = `The new passwords of ${finished.join(", ")} are in effect, and the old ones no longer work.`;
    await run.event({ type: "Normal", reason: "PasswordsRotated", message });
  }
  return { pending: rotation ? [`${subject} are being applied.`] : [], recheckMs: 0 };
}

function refuseUnusable({ metadata, data }: Secret, users: SystemUser[]): void {
  for (const user of users) {
    const bytes = Buffer.from(data?.[user] ?? "", "base64");
    const refuse = (why: string): Refusal =>
      new Refusal(
        "InvalidPassword",
        `Key ${user} of Secret ${metadata.name} ${why}. The old passwords stay in effect.`,
      );
    // Pods get passwords in environment variables, which hold only UTF-8 text without a NUL.
    if (bytes.includes(0) || !Buffer.from(bytes.toString()).equals(bytes))
      throw refuse("must be UTF-8 text without a NUL");
    if (user === "replication" && bytes.length > LONGEST_REPLICATION_PASSWORD)
      throw refuse(`must be at most ${LONGEST_REPLICATION_PASSWORD} bytes long, or no channel could use it`);
  }
}

interface WithEnvironment {
  env?: { valueFrom?: { secretKeyRef?: { name: string; key: string } } }[];
}

/** The pods that have these users' passwords in their environment, which is fixed when a container starts. */
async function holdersOf(kube: KubeClient, { metadata }: PxcCluster, users: string[]): Promise<Situation["holders"]> {
  const { namespace, name } = metadata;
  const pods = await kube.list(podKind, { namespace, labelSelector: `app.kubernetes.io/instance=${name}` });
  const holds = ({ env = [] }: WithEnvironment): boolean =>
    env.some(({ valueFrom }) => {
      const ref = valueFrom?.secretKeyRef;
      return ref?.name === internalSecretName(name) && users.includes(ref.key);
    });
  return pods
    .filter((pod) => !hasEnded(pod) && (pod.spec as { containers?: WithEnvironment[] }).containers?.some(holds))
    .map((pod) => ({ name: pod.metadata.name, uid: pod.metadata.uid }));
}

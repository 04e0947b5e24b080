import { readPxc } from "../../../../shared/database/readers/pxc.ts";
import { Refusal } from "../../../../shared/errors.ts";
import { ownerReference } from "../../../../shared/kube/owner.ts";
import { OPERATION, TIMELINE_ORIGIN } from "../../../../shared/resources/annotations.ts";
import { secretKind } from "../../../../shared/resources/core.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { CustomUser, UsersInput } from "../../../agent/protocol/tasks.ts";
import { digestOf } from "../../../platform/kubernetes/write-object.ts";
import type { Run } from "../../../runtime/run.ts";
import { fillSecret, newPassword } from "../../password-secret.ts";
import { accessTo } from "../../task-input.ts";
import type { Capability } from "../cluster/capability.ts";
import { writerOf } from "../cluster/writer.ts";
import { stampOf } from "../pods/pod-part.ts";
import { asksToBeReplica } from "../replication/channels.ts";
import { generatedPasswordsName, listedUsers } from "./listed-users.ts";

/** On the cluster: a digest of the users that were last applied, and of the data that they were applied to. */
const APPLIED = "refloat.dev/users";
const TASK_RECHECK_MS = 2000;

/** Runs a task whenever `spec.users` or one of their passwords changes, and after each restore. */
export const customUsers: Capability = {
  name: "users",
  async tend({ run, view }) {
    const { kind, metadata } = run.object;
    const { namespace, name, uid, annotations = {} } = metadata;
    const { platform } = run.services;
    // A `spec.users` that has been emptied still has its last users to drop.
    if (!run.object.spec?.users?.length && !annotations[APPLIED]) return {};
    const users = listedUsers(run.object);
    const writer = writerOf(view.members);
    // A replica gets its users from its source, and a restore's data may yet be rolled back.
    if (!writer || annotations[OPERATION] || asksToBeReplica(run.object)) return {};

    const list = { clusterUid: uid, users };
    const digest = digestOf([list, await passwordStamps(run, users), annotations[TIMELINE_ORIGIN]]);
    if (annotations[APPLIED] === digest) return {};

    const id = { namespace, name: `users-${name}-${digest.slice(0, 10)}` };
    const status = await platform.tasks.status(id);
    if (status.state === "failed" && status.lasting)
      throw new Refusal(status.reason, `${status.message} Correct spec.users, or delete Job ${id.name} to try again.`);
    if (status.state === "succeeded") await run.patchMetadata({ annotations: { [APPLIED]: digest } });
    if (status.state === "succeeded" || status.state === "failed") await platform.tasks.removeAll(namespace, uid);
    if (status.state === "succeeded") return {};
    // An earlier task must have stopped, or it could set an earlier password last.
    if (status.state === "missing" && (await platform.tasks.removeAll(namespace, uid))) {
      // A task that fails halfway has changed accounts, so even a return to the list before must be applied.
      await run.patchMetadata({ annotations: { [APPLIED]: "applying" } });
      const others = view.members.filter((member) => member.ready && member !== writer);
      await platform.tasks.start({
        ...id,
        owner: ownerReference(run.object),
        wake: { queue: "cluster", key: { kind, namespace, name } },
        database: readPxc(run.object),
        member: writer.ordinal,
        apart: true,
        action: "applyUsers",
        input: { access: accessTo(view, [writer, ...others]), ...list } satisfies UsersInput,
      });
    }
    const cause = "message" in status ? ` ${status.message}` : "";
    return { pending: [`spec.users is being applied.${cause}`], recheckMs: TASK_RECHECK_MS };
  },
};

/** Digests of the users' passwords. Passwords that are missing are generated first. */
async function passwordStamps({ services: { kube }, object }: Run<PxcCluster>, users: CustomUser[]): Promise<string[]> {
  const { namespace } = object.metadata;
  const name = generatedPasswordsName(object.metadata.name);
  const refs = users.map(({ password }) => password);
  const generated = refs.filter(({ secretName }) => secretName === name);
  await fillSecret(
    kube,
    { namespace, name },
    Object.fromEntries(generated.map((ref) => [ref.secretKey, newPassword()])),
  );
  const stamps = refs.map(async ({ secretName, secretKey }) => {
    const secret = await kube.get(secretKind, { namespace, name: secretName });
    if (secret?.data?.[secretKey]) return stampOf(secret, [secretKey]);
    throw new Refusal(
      "SecretMissing",
      `Secret ${secretName} has no password under the key ${secretKey}. Put one there.`,
    );
  });
  return Promise.all(stamps);
}

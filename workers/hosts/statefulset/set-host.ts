import { posix } from "node:path";
import { isDatabase } from "../../../shared/api/database-view.ts";
import type { Database } from "../../../shared/database/database.ts";
import { readDatabase, rereadDatabase } from "../../../shared/database/kinds.ts";
import { withReported } from "../../../shared/database/lineage.ts";
import {
  type LastSeen,
  lastSeenOf,
  lastSeenSchema,
  layoutOf,
  type ProtectedSet,
  type ScaledDown,
  type Sizes,
} from "../../../shared/database/readers/protected-set.ts";
import { setOfPod } from "../../../shared/database/readers/stateful-set.ts";
import { isConflict, type KubeClient } from "../../../shared/kube/kube-client.ts";
import {
  FIRST_MEMBER_ONLY,
  KEEP_STOPPED,
  LAST_SEEN,
  OPERATION,
  PROTECTED_LABEL,
  SCALED_DOWN,
} from "../../../shared/resources/annotations.ts";
import { claimKind } from "../../../shared/resources/core.ts";
import { type Pod, podKind, type StatefulSet, statefulSetKind } from "../../../shared/resources/workloads.ts";
import { containerOf } from "../../platform/kubernetes/pod-state.ts";
import { annotate } from "../annotate.ts";
import type { Host } from "../host.ts";
import {
  heldSizes,
  instanceOf,
  memberNames,
  observeMembers,
  podsOfAll,
  presentSizes,
  setsOf,
  usualSizes,
} from "./set-members.ts";
import { dataMounts } from "./set-site.ts";
import { claimNameOf } from "./task-site.ts";

type Annotations = Record<string, string | null>;

/** A database in StatefulSets is stopped and started by scaling them. Only the guard keeps others from starting it. */
export function setHost(kube: KubeClient, database: ProtectedSet): Host {
  const { metadata, connection } = database;
  const { uid, namespace } = metadata;

  async function change(annotations: Annotations, sizes?: Sizes): Promise<Database> {
    const specOf = (set: StatefulSet): object | undefined => {
      const size = sizes?.[set.metadata.name];
      return size && scaleTo(size);
    };
    const replicaSets: StatefulSet[] = [];
    for (const set of database.replicaSets) {
      const spec = specOf(set);
      replicaSets.push(spec ? await kube.patch(statefulSetKind, set.metadata, { spec }) : set);
    }
    const main = await kube.patch(statefulSetKind, metadata, {
      metadata: { annotations },
      spec: specOf(database.source),
    });
    return readDatabase(main, database.policy, replicaSets);
  }

  const seen = (news: Partial<LastSeen>): Annotations => ({
    [LAST_SEEN]: JSON.stringify(lastSeenSchema.parse({ ...lastSeenOf(database), ...news, uid })),
  });
  const scaledTo = (pod?: string): Sizes => {
    const sizes = Object.entries(usualSizes(database)).map(([name, { start }]) => {
      const isItsSet = pod !== undefined && setOfPod(setsOf(database), pod)?.metadata.name === name;
      return [name, isItsSet ? { replicas: 1, start: Number(pod.split("-").at(-1)) || start } : { replicas: 0, start }];
    });
    return Object.fromEntries(sizes);
  };
  const deletePods = async (pods: Pod[]): Promise<void> => {
    for (const pod of pods) {
      const preconditions = { uid: pod.metadata.uid };
      await kube.delete(podKind, pod.metadata, { preconditions }).catch((error) => {
        // Another pod has taken its name.
        if (!isConflict(error)) throw error;
      });
    }
  };
  /** A pod that has met the guard would sit out its back-off, and its crashes would count against the new data. */
  const retryCrashed = async (): Promise<void> => {
    const isDown = (pod: Pod): boolean =>
      !containerOf(pod, instanceOf(database, pod.metadata.name).container.name)?.state?.running;
    await deletePods((await podsOfAll(kube, database)).filter(isDown));
  };

  return {
    members: () => observeMembers(kube, database),

    async hasVolume(ordinal) {
      const claims = dataMounts(database, memberNames(database)[ordinal] ?? "").flatMap(claimNameOf);
      const found = await Promise.all(claims.map((name) => kube.get(claimKind, { namespace, name })));
      return found.every((claim) => claim && !claim.metadata.deletionTimestamp);
    },

    async locateData(member) {
      const [mount] = dataMounts(database, member);
      const [claimName] = mount ? [claimNameOf(mount)].flat() : [];
      const claim = claimName && (await kube.get(claimKind, { namespace, name: claimName }));
      if (!mount || !claim) return undefined;
      const inMount = posix.relative(
        mount.mountPath,
        layoutOf(database).dataFolder(instanceOf(database, member).container, connection),
      );
      return { claimName, claimUid: claim.metadata.uid, folder: posix.join("/", mount.subPath ?? "", inMount) };
    },

    async formerMembers() {
      const claims = (await kube.list(claimKind, { namespace })).filter((claim) => !claim.metadata.deletionTimestamp);
      const claimsOf = (pod: string): string[] => dataMounts(database, pod).flatMap(claimNameOf);
      const inUse = memberNames(database).flatMap(claimsOf);
      return claims.flatMap(({ metadata: { name } }) => {
        const [, ordinal] = /-(\d+)$/.exec(name) ?? [];
        const pods =
          ordinal && !inUse.includes(name) ? setsOf(database).map((set) => `${set.metadata.name}-${ordinal}`) : [];
        return pods.filter((pod) => claimsOf(pod).includes(name));
      });
    },

    reserve: (holder) =>
      change({
        [OPERATION]: holder,
        [SCALED_DOWN]: JSON.stringify({ uid, sizes: usualSizes(database), pods: [], connection } satisfies ScaledDown),
      }),

    async stop(holder, first) {
      const pods = await podsOfAll(kube, database);
      const record: ScaledDown = {
        uid,
        sizes: usualSizes(database),
        pods: pods.map((pod) => pod.metadata.uid),
        connection,
      };
      const marks = { [OPERATION]: holder, [KEEP_STOPPED]: holder, [SCALED_DOWN]: JSON.stringify(record) };
      // The sizes are recorded before the first of them is lost.
      await change({ ...marks, ...(first && seen({ primary: first })) });
      const stopped = await change({}, scaledTo());
      // These go even if somebody scales up again at once.
      await deletePods(pods);
      return stopped;
    },

    async start({ firstOnly = null, paused = false }) {
      await retryCrashed();
      const sizes = firstOnly ? scaledTo(memberNames(database)[0]) : usualSizes(database);
      return change({ [FIRST_MEMBER_ONLY]: firstOnly, [KEEP_STOPPED]: null }, paused ? scaledTo() : sizes);
    },

    async rejoin({ firstOnly = null, records }) {
      const marks = { ...records, [OPERATION]: null, [FIRST_MEMBER_ONLY]: firstOnly, [KEEP_STOPPED]: null };
      if (firstOnly || database.paused) return change(marks);
      await retryCrashed();
      return change({ ...marks, [SCALED_DOWN]: null }, usualSizes(database));
    },

    howToRejoin() {
      const commands = Object.entries(usualSizes(database)).map(
        ([name, size]) =>
          `\`kubectl -n ${namespace} patch statefulset ${name} --type merge -p '${JSON.stringify({ spec: scaleTo(size) })}'\``,
      );
      return `give that data up: delete those members' volume claims, run ${commands.join(" and ")}, and set them up as new replicas.`;
    },

    async record({ timeline, origin, ...news }) {
      const history = withReported(database, timeline, origin);
      return annotate(kube, database, { ...history, ...seen(news) });
    },

    async watch(wanted) {
      const { [FIRST_MEMBER_ONLY]: alone, [LAST_SEEN]: before } = metadata.annotations ?? {};
      const isUsual = wanted && !database.paused && !heldSizes(database);
      const annotations: Annotations = isUsual
        ? { ...seen({ sizes: presentSizes(database) }), [FIRST_MEMBER_ONLY]: null }
        : {};
      const isLabelled = isDatabase(database);
      if (isLabelled === wanted && (!isUsual || (!alone && annotations[LAST_SEEN] === before))) return database;
      const labels = { [PROTECTED_LABEL]: wanted ? "true" : null };
      const patch = { metadata: { labels, annotations, resourceVersion: metadata.resourceVersion } };
      return rereadDatabase(database, await kube.patch(statefulSetKind, metadata, patch));
    },
  };
}

function scaleTo({ replicas, start }: Sizes[string]): object {
  return { replicas, ordinals: start === undefined ? null : { start } };
}

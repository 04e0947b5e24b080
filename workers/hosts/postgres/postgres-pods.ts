import { postgresSecretName } from "../../../shared/engines/mysql/system-users.ts";
import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import type { SecretRef } from "../../../shared/kube/secret-ref.ts";
import { podKind, statefulSetKind } from "../../../shared/resources/workloads.ts";
import { containerOf } from "../../platform/kubernetes/pod-state.ts";
import { CRUNCHY_LAYOUT, CRUNCHY_TLS, crunchyInstances, forgetHistory } from "../crunchy/crunchy.ts";
import { asTarget, layoutOf, patchFor, podNames, unfitness } from "../statefulset/plain-stateful-set.ts";
import type { PostgresPods } from "./contract.ts";
import { readInstance } from "./instance.ts";

export function postgresPods(kube: KubeClient, defaultImage: string | undefined): PostgresPods {
  return {
    defaultImage,

    async findStatefulSet(id, connection) {
      const main = await kube.get(statefulSetKind, id);
      if (!main) return undefined;
      const names = [...new Set(connection?.replicaStatefulSets)].filter((name) => name !== id.name);
      const found = await Promise.all(names.map((name) => kube.get(statefulSetKind, { ...id, name })));
      const replicas = found.filter((set) => set !== undefined);
      return asTarget(main, replicas, connection);
    },

    async changeStatefulSet({ statefulSets = [], connection = {} }, change) {
      // The main one's marks say that the change was made, so it goes last.
      for (const set of statefulSets.toReversed()) {
        await kube.patch(statefulSetKind, set.metadata, patchFor(set, set === statefulSets[0], connection, change));
      }
    },

    unfitness,

    async instances(target) {
      if (!target.statefulSets) return crunchyInstances(kube, target);
      const primary = target.status?.startupInstance;
      return { primary, replicas: target.statefulSets.flatMap((set) => podNames(set)).filter((it) => it !== primary) };
    },

    async access(target, instance) {
      const { connection = {}, statefulSets } = target;
      const { user = "postgres", passwordSecret, replication, programs } = connection;
      const { set } = await readInstance(kube, target, instance);
      const usual = { secretName: postgresSecretName(target), secretKey: "password", optional: true };
      return {
        user,
        password: refOf(passwordSecret) ?? usual,
        layout: { ...(statefulSets ? layoutOf(set, connection) : CRUNCHY_LAYOUT), programs },
        ...(statefulSets ? { tls: {} } : CRUNCHY_TLS),
        ...(replication && { replication: { user: replication.user, password: refOf(replication.passwordSecret) } }),
      };
    },

    async retryStart(target, instance) {
      const { podName, container } = await readInstance(kube, target, instance);
      const pod = await kube.get(podKind, { namespace: target.metadata.namespace, name: podName });
      if (pod && !containerOf(pod, container.name)?.ready) await kube.delete(podKind, pod.metadata);
    },

    forgetHistory: (cluster) => forgetHistory(kube, cluster),
  };
}

function refOf(secret: { name: string; key: string } | undefined): SecretRef | undefined {
  return secret && { secretName: secret.name, secretKey: secret.key };
}

import type { Database } from "../../../shared/database/database.ts";
import { podNames, setOfPod } from "../../../shared/database/readers/stateful-set.ts";
import { postgresSecretName } from "../../../shared/engines/mysql/system-users.ts";
import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import { podKind, type StatefulSet, statefulSetKind } from "../../../shared/resources/workloads.ts";
import { containerOf } from "../../platform/kubernetes/pod-state.ts";
import type { PostgresHost } from "../postgres/contract.ts";
import { accessOf, databaseContainer, type Instance, requireSet } from "../postgres/instance.ts";
import { partsOf, patchFor, podLayoutOf, readPlain, unfitness } from "./plain-stateful-set.ts";
import { podMembers, podsOf } from "./pod-members.ts";

/** PostgreSQL in StatefulSets that no operator looks after. Each pod is an instance. */
export function plainHost(kube: KubeClient, defaultImage: string | undefined): PostgresHost {
  const change: PostgresHost["change"] = async (database, asked) => {
    const { sets, connection } = partsOf(database);
    const [main, ...replicaSets] = sets;
    const patch = (set: StatefulSet) =>
      kube.patch(statefulSetKind, set.metadata, patchFor(set, set === main, connection, asked));
    const patched: StatefulSet[] = [];
    for (const set of replicaSets.toReversed()) patched.unshift(await patch(set));
    // The main StatefulSet's marks say that the change was made, so it goes last.
    return readPlain(await patch(main), patched, database.connection);
  };
  return {
    kind: statefulSetKind,
    words: { stop: "Scale it to 0", start: "scale it up", versionFields: "image" },
    managesReplicas: false,
    checksReadiness: false,
    watched: false,
    change,
    recordDataVersion: (database, postgresVersion) => change(database, { annotations: {}, postgresVersion }),
    async read(id, connection) {
      const names = new Set([id.name, ...(connection?.replicaStatefulSets ?? [])]);
      const [main, ...others] = await Promise.all([...names].map((name) => kube.get(statefulSetKind, { ...id, name })));
      const replicaSets = others.filter((set) => set !== undefined);
      return main && readPlain(main, replicaSets, connection);
    },
    async members(database) {
      const { sets, connection } = partsOf(database);
      const pods = (await Promise.all(sets.map((set) => podsOf(kube, set)))).flat();
      const [primary] = podNames(sets[0], 1);
      const container = databaseContainer(sets[0], connection).name;
      return {
        members: await podMembers(kube, pods, { primary, container, port: connection.port }),
        wanted: database.members.size,
        host: `${database.metadata.name}.${database.metadata.namespace}`,
        secretName: postgresSecretName(database),
      };
    },
    async access(database, instance = "") {
      const { set } = plainInstance(database, instance);
      return accessOf(database, { layout: podLayoutOf(set, database.connection ?? {}), tls: {} });
    },
    pods: {
      defaultImage,
      async instances(database) {
        const primary = database.startupInstance;
        const names = partsOf(database).sets.flatMap((set) => podNames(set));
        return { primary, replicas: names.filter((name) => name !== primary), unfit: unfitness(database) };
      },
      async retryStart(database, name) {
        const { container } = plainInstance(database, name);
        const pod = await kube.get(podKind, { namespace: database.metadata.namespace, name });
        if (pod && !containerOf(pod, container.name)?.ready) await kube.delete(podKind, pod.metadata);
      },
    },
  };
}

export function plainInstance(database: Database, podName: string): Instance {
  const { sets, connection } = partsOf(database);
  const found = setOfPod(sets, podName);
  const set = requireSet(found, podName);
  return { set, podName, container: databaseContainer(set, connection) };
}

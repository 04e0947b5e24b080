import type { Database } from "../../../shared/database/database.ts";
import { rereadDatabase } from "../../../shared/database/kinds.ts";
import { withReported } from "../../../shared/database/lineage.ts";
import type { ProtectedCluster } from "../../../shared/database/readers/postgres.ts";
import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import type { SecretRef } from "../../../shared/kube/secret-ref.ts";
import { timelinePrefix } from "../../../shared/recovery/timeline-id.ts";
import { KEEP_STOPPED, OPERATION } from "../../../shared/resources/annotations.ts";
import { postgresClusterKind } from "../../../shared/resources/crunchy/postgres-cluster.ts";
import { podKind } from "../../../shared/resources/workloads.ts";
import { annotate } from "../annotate.ts";
import type { Host, MembersView } from "../host.ts";
import type { PostgresHost } from "../postgres/contract.ts";
import { readCluster } from "./cluster-object.ts";

/** A PostgresCluster is stopped and started through `spec.shutdown`. Its operator starts the primary first. */
export function clusterHost(kube: KubeClient, servers: PostgresHost, database: ProtectedCluster): Host {
  const { metadata, source, replicated, passwords } = database;
  const { namespace, name } = metadata;
  const asUpgraded = readCluster(source, database.connection);

  const change = async (annotations: Record<string, string | null>, spec?: { shutdown: boolean }): Promise<Database> =>
    rereadDatabase(database, await kube.patch(postgresClusterKind, metadata, { metadata: { annotations }, spec }));

  async function memberNames(view: MembersView): Promise<string[]> {
    const instances = await servers.pods?.instances(asUpgraded);
    if (!instances) return [view.members[0]?.name ?? source.status?.startupInstance ?? name];
    return [instances.primary ?? [], instances.replicas].flat();
  }

  return {
    async members() {
      const view = await servers.members(database);
      const names = await memberNames(view);
      const members = view.members.map((member) => ({
        ...member,
        ordinal: names.includes(member.name) ? names.indexOf(member.name) : names.length,
      }));
      const password = passwords[replicated.user] as SecretRef;
      return {
        ...view,
        members: members.sort((a, b) => a.ordinal - b.ordinal),
        names,
        secretName: password.secretName,
        authority: authorityOf(database, servers.pods !== undefined),
        replicated: {
          password,
          replicated: { user: replicated.user, database: timelinePrefix(metadata), alone: names.length <= 1 },
        },
      };
    },
    hasVolume: async () => true,
    reserve: (holder) => change({ [OPERATION]: holder }),
    stop: (holder) => change({ [OPERATION]: holder, [KEEP_STOPPED]: holder }, { shutdown: true }),

    async start({ paused = false }) {
      // Patroni would take the restored data for a member that has fallen behind.
      if (database.paused) await servers.pods?.forgetHistory?.(asUpgraded);
      return change({ [KEEP_STOPPED]: null }, { shutdown: paused });
    },

    async rejoin({ records }) {
      // A replica that has met its guard would sit out its back-off, and those crashes would count against its new data.
      const { members } = servers.pods ? await servers.members(database) : { members: [] };
      for (const member of members.filter(({ ready, crashes }) => !ready && crashes > 0))
        await kube.delete(podKind, { namespace, name: `${member.name}-0` });
      return change({ ...records, [OPERATION]: null, [KEEP_STOPPED]: null });
    },

    howToRejoin: () =>
      "give that data up: delete those instances' volume claims and pods, and the operator makes them anew.",
    record: ({ timeline, origin }) => annotate(kube, database, withReported(database, timeline, origin)),
  };
}

/** Crunchy's operator gives every cluster a certificate, unless its spec brings one. */
function authorityOf({ source, connection, metadata }: ProtectedCluster, inPods: boolean): SecretRef | undefined {
  const custom = source.spec?.customTLSSecret;
  const item = (custom?.items as { key: string; path: string }[] | undefined)?.find(({ path }) => path === "ca.crt");
  const usual = inPods
    ? { name: custom?.name ?? `${metadata.name}-cluster-cert`, key: item?.key ?? "ca.crt" }
    : undefined;
  const found = connection.authoritySecret ?? usual;
  return found && { secretName: found.name, secretKey: found.key, optional: true };
}

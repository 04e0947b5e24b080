import type { Database } from "../../shared/database/database.ts";
import { kindOfDatabase, readDatabase } from "../../shared/database/kinds.ts";
import type { Kind, KubeObject } from "../../shared/kube/kube-client.ts";
import { FIRST_MEMBER_ONLY, KEEP_STOPPED, OPERATION } from "../../shared/resources/annotations.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import type { Services } from "../runtime/run.ts";
import type { Host, Members } from "./host.ts";
import type { Hosts } from "./hosts.ts";
import { postgresHostOf } from "./postgres-host-of.ts";

/** A database's Host. It writes through the run's client, which may leave another controller's objects alone. */
export function hostOf({ kube, hosts }: Pick<Services, "kube" | "hosts">, database: Database): Host {
  const { source, family, kind, metadata } = database;
  const members: Members<KubeObject> | undefined = family === "mysql" ? hosts.pxc : undefined;
  const stopField = members ? "pause" : "shutdown";
  const change = async (annotations: Record<string, string | null>, stopped?: boolean): Promise<Database> => {
    const spec = stopped === undefined ? undefined : { [stopField]: stopped };
    return readDatabase(
      await kube.patch(kindOfDatabase(database) as Kind, metadata, { metadata: { annotations }, spec }),
    );
  };
  return {
    members: () => members?.observe(source) ?? postgresHostOf({ kube, hosts }, kind).members(database),
    hasVolume: async (ordinal) => (await members?.hasVolume?.(source, ordinal)) ?? true,
    reserve: (holder) => change({ [OPERATION]: holder }),
    stop: (holder) => change({ [OPERATION]: holder, [KEEP_STOPPED]: holder }, true),
    start: ({ firstOnly = null, paused = false }) =>
      change({ [FIRST_MEMBER_ONLY]: firstOnly, [KEEP_STOPPED]: null }, paused),
    rejoin: ({ firstOnly = null, records }) =>
      change({ ...records, [OPERATION]: null, [FIRST_MEMBER_ONLY]: firstOnly, [KEEP_STOPPED]: null }),
  };
}

/** Whether Refloat is the controller of this kind's objects, and so may write their status. */
export function controlsKind(hosts: Hosts, kind: string): boolean {
  return kind === pxcClusterKind.kind || (kind === postgresClusterKind.kind && hosts.crunchyStandIn !== undefined);
}

/** Refloat's own conditions go first on a Percona cluster, since tools read the last entry there as the state. */
export function withOwnConditions<T>({ kind }: Database, others: T[], own: T[]): T[] {
  return kind === pxcClusterKind.kind ? [...own, ...others] : [...others, ...own];
}

import type { Refusal } from "../../../../shared/errors.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { SINGLE_POD } from "../../../platform/kubernetes/tasks/shared-volume.ts";
import { claimedStorage, invalidSpec } from "../members/check-spec.ts";
import type { ProxyName } from "../objects/names.ts";
import { scriptsProblem } from "../proxies/proxysql-scripts.ts";

const SAFE_PROXIES = 2;

/** Spec problems outside the members. They keep a new cluster from starting, and only warn for one that has served. */
export function specProblems(cluster: PxcCluster): Refusal[] {
  return [...proxyProblems(cluster), ...storageProblems(cluster), ...volumeProblems(cluster)];
}

export function proxyProblems(cluster: PxcCluster): Refusal[] {
  const { spec = {} } = cluster;
  const { haproxy, proxysql } = spec;
  if (haproxy?.enabled && proxysql?.enabled)
    return [invalidSpec("spec.haproxy.enabled and spec.proxysql.enabled are both true. Set one of them to false.")];
  const proxy = haproxy?.enabled ? "haproxy" : "proxysql";
  if (!spec[proxy]?.enabled) return [];
  if (!spec[proxy].image)
    return [invalidSpec(`spec.${proxy}.image is missing. Set it, or set spec.${proxy}.enabled to false.`)];
  const scripts = proxy === "proxysql" ? scriptsProblem(cluster) : undefined;
  if (scripts) return [invalidSpec(scripts)];
  const claim = proxy === "proxysql" ? proxysql?.volumeSpec?.persistentVolumeClaim : undefined;
  const field = "spec.proxysql.volumeSpec.persistentVolumeClaim.resources.requests.storage";
  return claim && !claimedStorage(claim) ? [invalidSpec(`${field} is missing. Set it, as in 2Gi.`)] : [];
}

/** One proxy is a single point of failure, so there are two unless the spec's unsafe flags allow one. */
export function proxySize({ spec = {} }: PxcCluster, proxy: ProxyName): number {
  const least = spec.allowUnsafeConfigurations || spec.unsafeFlags?.proxySize ? 1 : SAFE_PROXIES;
  return Math.max(spec[proxy]?.size ?? SAFE_PROXIES, least);
}

function storageProblems({ spec }: PxcCluster): Refusal[] {
  const { schedule = [], pitr, storages = {} } = spec?.backup ?? {};
  const uses = [
    ...schedule.map(({ storageName }, index) => ({ field: `schedule[${index}]`, storageName })),
    ...(pitr?.enabled ? [{ field: "pitr", storageName: pitr.storageName }] : []),
  ];
  return uses
    .filter(({ storageName = "" }) => !Object.hasOwn(storages, storageName))
    .map(({ field, storageName = "" }) =>
      invalidSpec(`spec.backup.${field}.storageName is "${storageName}". Set it to a name from spec.backup.storages.`),
    );
}

function volumeProblems({ spec }: PxcCluster): Refusal[] {
  const modes = spec?.pxc?.volumeSpec?.persistentVolumeClaim?.accessModes;
  if (!Array.isArray(modes) || !modes.includes(SINGLE_POD)) return [];
  const field = "spec.pxc.volumeSpec.persistentVolumeClaim.accessModes";
  return [
    invalidSpec(
      `${field} has ${SINGLE_POD}, but backups and restores mount the volume beside its member. Use ReadWriteOnce.`,
    ),
  ];
}

import { isDeepStrictEqual } from "node:util";
import { AVOID, type Avoided, readAvoided } from "../../../shared/database/avoided.ts";
import { kubeTime } from "../../../shared/format.ts";
import type { KubeClient, ObjectName } from "../../../shared/kube/kube-client.ts";
import { pxcClusterKind } from "../../../shared/resources/percona/pxc-cluster.ts";
import { perconaOperator } from "../../hosts/pxc/beside/percona-lease.ts";
import { archivers, mysqlDatabases, type Placed } from "./databases.ts";

const VALID_MS = 20 * 60_000;

/**
 * Tells each database of the workload cluster which of its members and Nodes to keep backups and the archiver off.
 * It goes by an annotation, since another Refloat may serve that cluster. True if any database is avoiding something.
 */
export async function steerDatabases(
  workload: KubeClient,
  suspects: ReadonlySet<string>,
  perconaNamespaces: readonly string[],
): Promise<boolean> {
  const clusters = await workload.list(pxcClusterKind);
  const matters = clusters.length > 0 && suspects.size > 0;
  const [members, archiving] = matters ? await Promise.all([mysqlDatabases(workload), archivers(workload)]) : [[], []];
  const [membersOf, archiversOf] = [podsByDatabase(members), podsByDatabase(archiving)];
  const findOperator = perconaOperator(workload, perconaNamespaces);
  let isAvoiding = false;
  const faults: unknown[] = [];
  for (const cluster of clusters) {
    const { metadata } = cluster;
    const now = Date.now();
    const known = readAvoided(cluster, now);
    const pods = { members: membersOf(metadata), archivers: archiversOf(metadata) };
    const wanted = chooseAvoided(pods, suspects, known, now);
    isAvoiding ||= wanted !== undefined;
    if (wanted ? wanted === known : metadata.annotations?.[AVOID] === undefined) continue;
    if (wanted && (await findOperator(metadata.namespace))) continue;
    const annotations = { [AVOID]: wanted ? JSON.stringify(wanted) : null };
    await workload.patch(pxcClusterKind, metadata, { metadata: { annotations } }).catch((error) => faults.push(error));
  }
  if (faults.length > 0) throw faults[0];
  return isAvoiding;
}

/** What a database should avoid. Returns `known` itself if the annotation needs no write. */
export function chooseAvoided(
  pods: Record<"members" | "archivers", Placed["members"]>,
  suspects: ReadonlySet<string>,
  known: Avoided | undefined,
  now: number,
): Avoided | undefined {
  const used = [...pods.members, ...pods.archivers].map(({ node }) => node);
  // A Node stays listed after the archiver has left it, or the archiver would restart and might go back.
  const nodes = [...new Set([...used, ...(known?.nodes ?? [])])].filter((node) => suspects.has(node)).sort();
  if (nodes.length === 0) return undefined;
  const members = pods.members.filter(({ node }) => suspects.has(node)).map(({ name }) => name);
  const wanted = { members: members.sort(), nodes, until: kubeTime(new Date(now + VALID_MS)) };
  const isFresh = known && Date.parse(known.until) - now > VALID_MS / 2;
  return isFresh && isDeepStrictEqual({ ...wanted, until: known.until }, known) ? known : wanted;
}

function podsByDatabase(databases: readonly Placed[]): (id: ObjectName) => Placed["members"] {
  const index = new Map(databases.map(({ namespace, name, members }) => [`${namespace}/${name}`, members]));
  return ({ namespace, name }) => index.get(`${namespace}/${name}`) ?? [];
}

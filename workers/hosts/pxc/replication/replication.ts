import { Refusal } from "../../../../shared/errors.ts";
import type { KubeClient } from "../../../../shared/kube/kube-client.ts";
import { FIRST_MEMBER_ONLY, KEEP_STOPPED, OPERATION } from "../../../../shared/resources/annotations.ts";
import type { PxcCluster, PxcClusterStatus } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { podKind } from "../../../../shared/resources/workloads.ts";
import type { Channel, ReplicationOrder, ReplicationReport } from "../../../agent/protocol/member-settings.ts";
import type { Run } from "../../../runtime/run.ts";
import type { Capability, Findings, Turn } from "../cluster/capability.ts";
import {
  problemsWith,
  REPORT_RECHECK_MS,
  refreshFiles,
  type ServingMember,
  servingMembers,
} from "../cluster/member-files.ts";
import { warnOnce } from "../cluster/note.ts";
import { writerOf } from "../cluster/writer.ts";
import { replicaChannels } from "./channels.ts";
import { readOrder, type StoredOrder, writeOrder } from "./order.ts";

export const REPLICATION_POD = "percona.com/replicationPod";

const FOLLOWING_RECHECK_MS = 5000;

/** Makes a cluster a read-only replica, and tells one member to run its channels. That member picks the sources. */
export const replication: Capability = {
  name: "replication",

  /** A new replica's members must find the order when they first start. */
  async prepare({ services: { kube }, object }) {
    const channels = channelsOrRefusal(object);
    if (channels instanceof Refusal || channels.length === 0) return {};
    const { live, order } = await readOrder(kube, object);
    if (!live) await writeOrder(kube, object, { order: { ...order, channels } });
    return {};
  },

  async tend(turn) {
    const { run } = turn;
    const stored = await readOrder(run.services.kube, run.object);
    const listed = channelsOrRefusal(run.object);
    // Under a refused spec the last channels go on, and still move to another member.
    const channels = listed instanceof Refusal ? stored.order.channels : listed;
    const findings = stored.live ? await follow(turn, stored, channels) : {};
    if (listed instanceof Refusal) throw listed;
    return { ...findings, status: { pxcReplication: statusOf(channels) } };
  },
};

async function follow(turn: Turn, stored: StoredOrder, channels: Channel[]): Promise<Findings> {
  const { run, view } = turn;
  const { kube } = run.services;
  const { annotations = {} } = run.object.metadata;
  if (annotations[KEEP_STOPPED] === restartMark(run.object)) return restartOnce(turn);

  const members = await servingMembers(kube, run.object);
  // No channel runs during a restore, since its data may yet be rolled back.
  const mayRun = channels.length > 0 && !annotations[OPERATION] && !annotations[FIRST_MEMBER_ONLY];
  const replicator = mayRun ? writerOf(view.members)?.name : undefined;
  const report = members.find(({ name }) => name === replicator)?.inEffect.replication;
  const followed = await noteSources(run, stored.order, channels, report);
  const revision = await writeOrder(kube, run.object, {
    live: stored.live,
    order: { ...stored.order, channels, replicator, followed },
  });
  await labelReplicator(kube, members, replicator);

  const behind = members.filter(({ inEffect }) => inEffect.replication?.revision !== revision);
  await refreshFiles(kube, behind);
  if (report?.needsRestart && behind.length === 0) return restartOnce(turn);

  const notes: string[] = [];
  for (const { name, problem } of report?.channels ?? []) {
    const message = `Channel ${name} is not replicating. ${problem?.replace(/\.?$/, ".")}`;
    if (problem) notes.push(await warnOnce(run, "ReplicationStopped", message));
  }
  const failures = problemsWith(members, "replication", "cannot set up replication");
  const isStarting = report?.channels.some((channel) => !channel.followed && !channel.problem);
  const isChanging = behind.length > 0 || isStarting;
  const pending = [...(isChanging ? ["The replication channels are being set up."] : []), ...failures];
  const recheckMs = isChanging ? REPORT_RECHECK_MS : replicator ? FOLLOWING_RECHECK_MS : undefined;
  return { pending, notes, recheckMs };
}

/** Keeps where each channel was last seen working, and announces a change. */
async function noteSources(
  run: Run<PxcCluster>,
  before: ReplicationOrder,
  channels: Channel[],
  report: ReplicationReport | undefined,
): Promise<ReplicationOrder["followed"]> {
  const followed: ReplicationOrder["followed"] = {};
  for (const { name } of channels) {
    const last = before.followed[name];
    const now = report?.channels.find((channel) => channel.name === name)?.followed ?? last;
    if (now) followed[name] = now;
    if (!now || now.source === last?.source) continue;
    const message = `Channel ${name} replicates from ${now.source}${last ? `, in place of ${last.source}` : ""}.`;
    await run.event({ type: "Normal", reason: last ? "ReplicationSourceChanged" : "ReplicationStarted", message });
  }
  return followed;
}

async function labelReplicator(kube: KubeClient, members: ServingMember[], replicator?: string): Promise<void> {
  for (const { name, pod } of members) {
    const wanted = name === replicator ? "true" : undefined;
    if (pod.metadata.labels?.[REPLICATION_POD] === wanted) continue;
    await kube.patch(podKind, pod.metadata, { metadata: { labels: { [REPLICATION_POD]: wanted ?? null } } });
  }
}

function restartMark({ kind, metadata }: PxcCluster): string {
  return `${kind}/${metadata.name}`;
}

/** Only a cluster that has never committed anything is stopped unasked. */
async function restartOnce({ run, view, claim }: Turn): Promise<Findings> {
  const holder = await claim();
  const isStopping = run.object.metadata.annotations?.[KEEP_STOPPED] !== undefined;
  if (!holder && !isStopping) await run.patchMetadata({ annotations: { [KEEP_STOPPED]: restartMark(run.object) } });
  if (!holder && isStopping && view.members.length === 0)
    await run.patchMetadata({ annotations: { [KEEP_STOPPED]: null } });
  const message = "The empty cluster restarts once, to take a GTID domain of its own as a replica.";
  return { pending: holder ? [message, holder] : [message], recheckMs: REPORT_RECHECK_MS };
}

function channelsOrRefusal(cluster: PxcCluster): Channel[] | Refusal {
  try {
    return replicaChannels(cluster);
  } catch (error) {
    if (error instanceof Refusal) return error;
    throw error;
  }
}

/** Only the fields that Percona's CRD keeps. */
function statusOf(channels: Channel[]): PxcClusterStatus["pxcReplication"] {
  if (channels.length === 0) return undefined;
  return { replicationChannels: channels.map(({ sources, ...options }) => options) };
}

import { Refusal } from "../../../../shared/errors.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { podKind } from "../../../../shared/resources/workloads.ts";
import type { MembersWarning } from "../../host.ts";
import type { Capability, Findings, Turn } from "../cluster/capability.ts";
import { copyUnderWay, restoreUnderWay } from "../cluster/under-way.ts";
import { STRATEGIES, strategyOf } from "../cluster/update-strategy.ts";
import { missingMount } from "../members/mounted-files.ts";
import { planRollout } from "./plan-rollout.ts";

const RECHECK_MS = 1000;

/** Brings the members to their pods' present template, whatever changed it. */
export const rollout: Capability = {
  name: "roll-out",
  tend: async (turn) => ({ ...(await roll(turn)), warnings: strategyWarnings(turn.run.object) }),
};

async function roll({ run, view, claim, held }: Turn): Promise<Findings> {
  const { kube } = run.services;
  const cluster = run.object;
  const { members, wanted, template } = view;
  if (!template || wanted === 0) return {};
  if (!template.observed) {
    if (held) await claim();
    return { pending: ["The members' StatefulSet is being updated."], recheckMs: RECHECK_MS };
  }
  if (!held && !members.some(({ revision }) => revision?.outdated)) return {};

  const restore = await restoreUnderWay(kube, cluster);
  const awaited =
    restore ?? (await copyUnderWay(kube, cluster)) ?? (await missingMount(kube, cluster)) ?? unsettledProxy(cluster);
  const move = planRollout({ strategy: strategyOf(cluster), members, wanted, begun: held, awaited, now: Date.now() });
  if (move.next === "done") return {};
  if (move.next === "halt") throw new Refusal("RolloutHalted", move.message);
  // A restore is more urgent, and gets the database even while a member is on its way back.
  const needsDatabase = move.next === "replace" || (move.holdsDatabase && !restore);
  const refused = needsDatabase ? await claim() : undefined;
  if (refused) return { pending: [`A roll-out is due. ${refused}`] };

  if (move.next === "replace") {
    const { name, revision } = move.member;
    const { namespace } = cluster.metadata;
    await kube.delete(podKind, { namespace, name }, { preconditions: { uid: revision?.uid } });
    await run.event({ type: "Normal", reason: "ReplacingMember", message: move.message });
  }
  return { pending: [move.message], recheckMs: needsDatabase ? RECHECK_MS : undefined };
}

/** A proxy with no ready pod has no clients to spare, and may itself be waiting for the new members. */
export function unsettledProxy({ status }: PxcCluster): string | undefined {
  const proxy = (["haproxy", "proxysql"] as const).find((name) => {
    const { ready = 0, size = 0 } = status?.[name] ?? {};
    return ready > 0 && ready < size;
  });
  return proxy && `every ${proxy} pod to be ready`;
}

function strategyWarnings(cluster: PxcCluster): MembersWarning[] {
  const asked = cluster.spec?.updateStrategy;
  if (!asked || asked === strategyOf(cluster)) return [];
  const message = `spec.updateStrategy is "${asked}", so SmartUpdate is used. Set it to one of ${STRATEGIES.join(", ")}.`;
  return [{ reason: "UnknownUpdateStrategy", message }];
}

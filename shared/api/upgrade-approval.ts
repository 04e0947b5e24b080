import { Refusal } from "../errors.ts";
import type { KubeClient } from "../kube/kube-client.ts";
import { type Upgrade, upgradeKind } from "../resources/operations/upgrade.ts";
import { hasEnded, operationView } from "./operation-view.ts";

/** Lets an online upgrade that was asked to hold go on to its swap. Doing that twice is harmless. */
export async function approveSwap(kube: KubeClient, upgrade: Upgrade): Promise<Upgrade> {
  const { kind, metadata, spec } = upgrade;
  const isOver = hasEnded(operationView(upgrade)) || metadata.deletionTimestamp !== undefined;
  if (isOver || !spec?.online || kind !== upgradeKind.kind) {
    const why = isOver ? "has ended, or was cancelled" : "is not online, and waits for no approval";
    throw new Refusal("NotHeld", `${kind} ${metadata.name} ${why}.`);
  }
  return kube.patch(upgradeKind, metadata, { metadata: { uid: metadata.uid }, spec: { online: { hold: false } } });
}

import { createHash } from "node:crypto";
import { Refusal } from "../errors.ts";
import type { KubeObject } from "../kube/kube-client.ts";
import { PERMITTED, TO_POSTGRES_IMAGE } from "../resources/annotations.ts";
import { isDryRun } from "../resources/operations/rehearsal.ts";
import type { Upgrade } from "../resources/operations/upgrade.ts";
import { hasEnded, operationView } from "./operation-view.ts";

/** The upgrade that a database's annotation `allowing` names, or else the one that has used its permission up. */
export function permittedUpgrade({ metadata }: Pick<KubeObject, "metadata">, allowing: string): string | undefined {
  return metadata.annotations?.[allowing] ?? metadata.annotations?.[PERMITTED]?.split("/")[0];
}

/**
 * Call before changing a database's annotation from `permitted` to a new upgrade's `name`. It permits by name, so it
 * would start any waiting upgrade of that name, and it must not be taken from one that is under way.
 */
export function refuseRivals(upgrades: readonly Upgrade[], database: string, name: string, permitted?: string): void {
  const open = upgrades.filter((one) => one.spec?.postgresClusterName === database && !hasEnded(operationView(one)));
  const rival = open.find(({ metadata }) => metadata.name === permitted || metadata.name === name);
  if (!rival) return;
  const what = `${rival.kind} ${rival.metadata.name} of ${database} has not ended.`;
  const mend = rival.metadata.name === permitted ? "Wait for it, or delete it." : "Choose another name, or delete it.";
  throw new Refusal("UpgradeUnderWay", `${what} ${mend}`);
}

/** The value of PERMITTED that ties a permission to this object, with the request that it has now. */
export function grantTo(upgrade: Upgrade): string {
  const { metadata, spec } = upgrade;
  const request = [
    metadata.uid,
    isDryRun(upgrade),
    spec?.toPostgresVersion,
    spec?.undo?.upgradeName,
    spec?.image,
    spec?.toPostgresImage ?? metadata.annotations?.[TO_POSTGRES_IMAGE],
    spec?.metadata,
    spec?.priorityClassName,
    ...(spec?.online?.pgbouncer ? [spec.online.pgbouncer.address, spec.online.pgbouncer.secretName] : []),
  ];
  return `${metadata.name}/${createHash("sha256").update(JSON.stringify(request)).digest("hex").slice(0, 32)}`;
}

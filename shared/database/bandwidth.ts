import { Refusal } from "../errors.ts";
import type { KubeClient } from "../kube/kube-client.ts";
import type { BackupPolicy } from "../resources/policy/backup-policy.ts";
import type { Storage } from "../storage/object-store.ts";
import type { DatabaseRef } from "./kinds.ts";
import { findPolicy } from "./policy.ts";

export const CAPPED_WORK = ["backups", "drills"] as const;
type Work = (typeof CAPPED_WORK)[number];

const UNITS = { "": 1, k: 1e3, M: 1e6, G: 1e9, Ki: 2 ** 10, Mi: 2 ** 20, Gi: 2 ** 30 };
/** The lowest cap in bytes a second. A backup program holds its last lock while it waits for a part to upload. */
const LOWEST = 1e6;

/** The policy's cap in bytes a second, if it has one. */
export function bandwidthOf(policy: BackupPolicy | undefined, work: Work): number | undefined {
  const given = policy?.spec?.bandwidth?.[work];
  if (!policy || given === undefined) return undefined;
  const [, number, unit = ""] = /^(\d{1,15}(?:\.\d+)?)(k|Ki|[MG]i?)?$/.exec(String(given)) ?? [];
  const bytes = Number(number) * UNITS[unit as keyof typeof UNITS];
  if (bytes >= LOWEST) return bytes;
  throw new Refusal(
    "InvalidBandwidth",
    `spec.bandwidth.${work} of BackupPolicy ${policy.metadata.name} is ${JSON.stringify(given)}. Set it to bytes a second, such as 50Mi and at least 1M, or remove it for no cap.`,
  );
}

/** The storage with the cap that the database's policy sets for this work. */
export async function withBandwidth<Place extends Storage>(
  kube: KubeClient,
  database: DatabaseRef,
  work: Work,
  storage: Place,
): Promise<Place> {
  const bytesPerSecond = bandwidthOf(await findPolicy(kube, database), work);
  return bytesPerSecond ? { ...storage, bytesPerSecond } : storage;
}

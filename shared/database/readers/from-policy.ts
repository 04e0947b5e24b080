import type { KubeObject } from "../../kube/kube-client.ts";
import { parseQuantity } from "../../kube/quantity.ts";
import { OPERATION } from "../../resources/annotations.ts";
import { parseReference } from "../../resources/operations/operation-kinds.ts";
import { restoreKind } from "../../resources/operations/restore.ts";
import type { BackupPolicy } from "../../resources/policy/backup-policy.ts";
import { type Database, DEFAULT_HOLD_BYTES, type LogHold, SHORTEST_INTERVAL_SECONDS } from "../database.ts";
import { logHeldOf } from "../log-held.ts";

/* What a BackupPolicy gives a database that has no storages in its own spec. */

const DEFAULT_INTERVAL_SECONDS = 10;
const LARGEST_DEFAULT_HOLD = 8 * 1024 ** 3;
const SMALLEST_HOLD = 32 * 1024 ** 2;

export const POLICY_TERMS = {
  storages: "the BackupPolicy's spec.storages",
  archive: "the BackupPolicy's spec.archive",
};

/** Refloat backs a PostgreSQL up once its policy has storages, and until it has let go of it. */
export function isPostgresProtected(object: KubeObject, policy: BackupPolicy | undefined): boolean {
  const isRestoring = parseReference(object.metadata.annotations?.[OPERATION])?.kind === restoreKind.kind;
  return policy?.spec?.storages !== undefined || logHeldOf(object) !== undefined || isRestoring;
}

export function storagesFrom(policy: BackupPolicy | undefined): Pick<Database, "storages" | "archive"> {
  const { storages = {}, archive } = policy?.spec ?? {};
  const [only, another] = Object.keys(storages);
  return {
    storages,
    archive: {
      enabled: archive !== undefined && archive.enabled !== false,
      storageName: archive && (archive.storageName ?? (another ? undefined : only)),
      intervalSeconds: Math.max(SHORTEST_INTERVAL_SECONDS, archive?.intervalSeconds || DEFAULT_INTERVAL_SECONDS),
      resources: archive?.resources,
    },
  };
}

/** By default a quarter of the smallest of these claims, one of which holds the WAL. */
export function holdFrom(policy: BackupPolicy | undefined, claims: readonly unknown[]): LogHold {
  const given = parseQuantity(policy?.spec?.archive?.maxWalSize);
  if (given) return { bytes: Math.max(SMALLEST_HOLD, given), given: true };
  const sizes = claims.flatMap(
    (claim) =>
      parseQuantity((claim as { resources?: { requests?: { storage?: unknown } } })?.resources?.requests?.storage) ??
      [],
  );
  return {
    bytes:
      sizes.length > 0
        ? Math.max(SMALLEST_HOLD, Math.min(LARGEST_DEFAULT_HOLD, Math.min(...sizes) / 4))
        : DEFAULT_HOLD_BYTES,
  };
}

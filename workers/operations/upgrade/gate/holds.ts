import { Refusal } from "../../../../shared/errors.ts";
import { DRIVE, TO_POSTGRES_IMAGE } from "../../../../shared/resources/annotations.ts";
import { readOnline } from "../../../../shared/resources/operations/online.ts";
import { isDryRun } from "../../../../shared/resources/operations/rehearsal.ts";
import { onlineSpec, type Upgrade, upgradeKind, upgradeSpec } from "../../../../shared/resources/operations/upgrade.ts";
import { unknownField } from "../../../../shared/resources/unknown-field.ts";
import { noPostgres } from "../../../hosts/postgres-host-of.ts";
import { lackOfPermission, needingPermission } from "./permission.ts";
import type { Survey } from "./survey.ts";

/** The reasons of `Progressing=False` while an upgrade has not begun, in the order in which they are tried. */
export const HOLD_REASONS = [
  "PGUpgradeInvalid",
  "PGClusterErrorWhenObservingWorld",
  "PGClusterNotFound",
  "PGUpgradeResolved",
  "PGUpgradeCompleted",
  "PGClusterNotShutdown",
  "PGClusterPrimaryNotIdentified",
  "PGUpgradeInvalidForCluster",
  "PGClusterMissingRequiredAnnotation",
  "StatefulSetUnfit",
  "PGClusterNotRunning",
  "UndoNotConfirmed",
] as const;

export interface Hold {
  reason: (typeof HOLD_REASONS)[number];
  message: string;
}

/** Why an upgrade cannot begin, if anything. No answer is final: the user may change either object. */
export function holdOf(upgrade: Upgrade, { database, words, pods, error }: Survey): Hold | undefined {
  const { fromPostgresVersion: from = 0, toPostgresVersion: to = 0, postgresClusterName: name } = upgrade.spec ?? {};
  const hold = (reason: Hold["reason"], message: string): Hold => ({ reason, message });

  const { undo, online } = upgrade.spec ?? {};
  const dryRun = isDryRun(upgrade);
  if (undo && from === to) {
    return hold(
      "PGUpgradeInvalid",
      "To undo, spec.toPostgresVersion must be the snapshot's version, not the present one.",
    );
  }
  if (!undo && from >= to) {
    return hold("PGUpgradeInvalid", `spec.fromPostgresVersion (${from}) must be below spec.toPostgresVersion (${to}).`);
  }
  const unfit = strayField(upgrade) ?? (online && onlineFault(upgrade));
  if (unfit) return hold("PGUpgradeInvalid", unfit);
  if (error !== undefined) return hold("PGClusterErrorWhenObservingWorld", `Cannot read ${name}: ${error}`);
  if (!database) {
    return hold(
      "PGClusterNotFound",
      `${noPostgres(name, upgrade.kind === upgradeKind.kind)} Check spec.postgresClusterName.`,
    );
  }
  const target = `${database.kind} ${name}`;
  // After an upgrade that left the spec to its user, the data is ahead of the spec.
  const dataAhead = undo && database.paused && database.dataVersion === from;
  const version = dataAhead ? from : database.version;
  if (version === to) return hold("PGUpgradeResolved", `${target} is already set to run version ${to}.`);
  if (database.dataVersion === to) {
    return hold(
      "PGUpgradeCompleted",
      `The data of ${name} is already at version ${to}. Set its spec.postgresVersion to match.`,
    );
  }
  // Unfitness comes before the advice to stop the database, since stopping may be what deletes its data.
  if (pods?.unfit) return hold("StatefulSetUnfit", pods.unfit);
  if (dryRun && database.paused) {
    return hold("PGClusterNotRunning", `A dry run checks ${target} while it serves, and it is shut down. Start it.`);
  }
  if (online && database.paused)
    return hold("PGClusterNotRunning", `${target} is shut down. Start it, or leave out spec.online.`);
  if (!dryRun && !isDriven(upgrade) && !database.shutDown) {
    return hold(
      "PGClusterNotShutdown",
      `${target} is not shut down. ${words?.stop}, or annotate this ${upgrade.kind} with ` +
        `${DRIVE}=true to have it checked while it serves and restarted for you.`,
    );
  }
  if (pods ? !pods.primary : !dryRun && !isDriven(upgrade) && !database.startupInstance) {
    return hold(
      "PGClusterPrimaryNotIdentified",
      database.paused
        ? `${target} records no primary that has a StatefulSet. Start it once, then shut it down.`
        : `No instance of ${target} is its primary at present.`,
    );
  }
  if (version !== from && version !== null) {
    return hold(
      "PGUpgradeInvalidForCluster",
      `${target} runs version ${version}, not ${from}. Correct spec.fromPostgresVersion.`,
    );
  }
  const asked = needingPermission(upgrade, { database, pods });
  const lack = asked && lackOfPermission(upgrade, database, asked);
  if (lack) return hold("PGClusterMissingRequiredAnnotation", lack);
  if (lacksNewImage(upgrade, { database, pods })) {
    return hold(
      "PGUpgradeInvalid",
      `${target} would start version ${to} with its present image. Set spec.toPostgresImage to one for ${to}, ` +
        `or the annotation ${TO_POSTGRES_IMAGE} where the CRD lacks that field.`,
    );
  }
  if (undo && !dryRun && undo.discardLaterWrites !== true) {
    return hold(
      "UndoNotConfirmed",
      `Undoing ${undo.upgradeName} discards all that ${name} has committed since. ` +
        "To confirm, set spec.undo.discardLaterWrites to true. The present data goes into a snapshot first.",
    );
  }
  return undefined;
}

/** A `hold` that has slipped out of `online` would let the swap come unasked. */
function strayField({ spec }: Upgrade): string | undefined {
  const slipped = Object.keys(spec ?? {}).find((name) => name in onlineSpec.shape);
  if (slipped) return `spec.${slipped} is no field. Move it into spec.online.`;
  if (spec?.online === null) return "spec.online has no value. Write `online: {}` for the defaults, or leave it out.";
  return spec?.online && unknownField(spec, upgradeSpec, "spec");
}

function onlineFault({ kind, spec }: Upgrade): string | undefined {
  if (kind !== upgradeKind.kind)
    return `A ${kind} has no spec.online. Use kind Upgrade of refloat.dev, which has the same spec.`;
  if (spec?.undo) return "An undo cannot be online. Leave out spec.online.";
  try {
    return void readOnline(spec?.online ?? {});
  } catch (error) {
    if (error instanceof Refusal) return error.message;
    throw error;
  }
}

/** The database needs no new image if the tasks run in its present one, which then holds both versions. */
function lacksNewImage(upgrade: Upgrade, { database, pods }: Survey): boolean {
  const image = database?.members.image;
  return isDriven(upgrade) && pods?.toImage === undefined && !!image && (pods?.taskImage ?? image) !== image;
}

export function isDriven({ metadata, spec }: Upgrade): boolean {
  return metadata.annotations?.[DRIVE] === "true" || spec?.undo !== undefined || spec?.online !== undefined;
}

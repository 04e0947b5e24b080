import { grantTo } from "../../../../shared/api/upgrade-permission.ts";
import { PERMITTED } from "../../../../shared/resources/annotations.ts";
import { isDryRun } from "../../../../shared/resources/operations/rehearsal.ts";
import type { Upgrade } from "../../../../shared/resources/operations/upgrade.ts";
import type { PostgresDatabase } from "../../../hosts/postgres/contract.ts";
import type { Survey } from "./survey.ts";

/*
 * A database's annotation permits an upgrade by name, and whoever may create upgrades can take any name. So the
 * permission goes to the first object and request that Refloat sees with it, and is removed when that begins.
 */

type Annotations = Record<string, string | null>;

/** What must be permitted, in words. Nothing for a plain dry run, which only reads, in pods like the database's own. */
export function needingPermission(upgrade: Upgrade, { database, pods }: Survey): string | undefined {
  const { undo, online, metadata, priorityClassName } = upgrade.spec ?? {};
  if (!isDryRun(upgrade)) return "this upgrade";
  if (undo) return "this dry run to restore a snapshot onto the database's volume";
  if (online?.pgbouncer) return "this dry run to sign in to a PgBouncer with a Secret of its choice";
  if (!pods) return undefined;
  // Whoever chooses a task's image can do anything with the volume and the superuser's password.
  if (![undefined, database?.members.image, pods.defaultImage].includes(pods.taskImage))
    return "this dry run to open the database's files with an image of its own";
  // An annotation can have a webhook add a container, and a label can put the pod behind a Service.
  const marksPods = Object.keys({ ...metadata?.labels, ...metadata?.annotations }).length > 0;
  return marksPods || priorityClassName ? "this dry run's spec.metadata and spec.priorityClassName" : undefined;
}

/** Why the database does not permit `what`, if it does not. */
export function lackOfPermission(upgrade: Upgrade, database: PostgresDatabase, what: string): string | undefined {
  const { name } = upgrade.metadata;
  const target = `${database.kind} ${database.metadata.name}`;
  if (!isNamed(upgrade, database)) return `To permit ${what}, annotate ${target} with ${database.allowing}=${name}.`;
  const holder = holderOf(upgrade, database);
  if (holder === undefined || holder === grantTo(upgrade)) return undefined;
  return (
    `${target} permitted another object named ${name}, or this one with another version, image or pod metadata. ` +
    `To permit ${what} as it is now, remove the annotation ${PERMITTED} from ${target}.`
  );
}

/** The change that gives a permission which has gone to nobody yet to this upgrade. */
export function takingPermission(upgrade: Upgrade, database: PostgresDatabase): Annotations | undefined {
  const isFree = isNamed(upgrade, database) && holderOf(upgrade, database) === undefined;
  return isFree ? { [PERMITTED]: grantTo(upgrade) } : undefined;
}

/** The change that uses the permission up. The name stays, so that the database's events still wake the upgrade. */
export function usingPermission(upgrade: Upgrade, database: PostgresDatabase): Annotations | undefined {
  if (!isNamed(upgrade, database)) return undefined;
  return { [database.allowing]: null, [PERMITTED]: `${upgrade.metadata.name}/used` };
}

/** The change that bars the name after a success, since a GitOps tool may put the used permission back. */
export function retiringName({ metadata }: Upgrade, database: PostgresDatabase): Annotations | undefined {
  const isUsed = database.metadata.annotations?.[PERMITTED] === `${metadata.name}/used`;
  return isUsed ? { [PERMITTED]: `${metadata.name}/done` } : undefined;
}

function isNamed({ metadata }: Upgrade, database: PostgresDatabase): boolean {
  return database.metadata.annotations?.[database.allowing] === metadata.name;
}

function holderOf({ metadata }: Upgrade, database: PostgresDatabase): string | undefined {
  const holder = database.metadata.annotations?.[PERMITTED];
  return holder?.startsWith(`${metadata.name}/`) && !holder.endsWith("/used") ? holder : undefined;
}

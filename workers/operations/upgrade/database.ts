import { Refusal } from "../../../shared/errors.ts";
import { KEEP_STOPPED, OPERATION } from "../../../shared/resources/annotations.ts";
import type { Member } from "../../hosts/host.ts";
import type { PostgresChange, PostgresDatabase, PostgresHost } from "../../hosts/postgres/contract.ts";
import { postgresHostOf } from "../../hosts/postgres-host-of.ts";
import { CONTINUE, type Outcome, wait } from "../../runtime/step.ts";
import type { UpgradeRun } from "./notes.ts";

export const RECHECK_MS = 250;

export function plannedHost({ services, notes }: UpgradeRun): PostgresHost {
  return postgresHostOf(services, notes.plan?.cluster.kind);
}

/** The database whose Lease this upgrade takes. */
export function databaseOf(run: UpgradeRun): { kind: string; name: string } {
  const name = run.notes.plan?.cluster.name ?? run.object.spec?.postgresClusterName ?? "";
  return { kind: plannedHost(run).kind.kind, name };
}

/** Undefined once the database was deleted, even if another has taken its name. */
export async function findDatabase(run: UpgradeRun): Promise<PostgresDatabase | undefined> {
  const { cluster, pods } = run.noted("plan");
  const id = { namespace: run.object.metadata.namespace, name: cluster.name };
  const database = await plannedHost(run).read(id, pods?.connection);
  return database?.metadata.uid === cluster.uid ? database : undefined;
}

export async function requireDatabase(run: UpgradeRun): Promise<PostgresDatabase> {
  const database = await findDatabase(run);
  if (database) return database;
  const { kind, name } = databaseOf(run);
  throw new Refusal("ClusterDeleted", `${kind} ${name} was deleted.`);
}

/** Stops or starts the database, or sets its version and image, and marks it so that its events wake this upgrade. */
export async function steerDatabase(
  run: UpgradeRun,
  asked: Pick<PostgresChange, "shutdown" | "postgresVersion">,
): Promise<PostgresDatabase> {
  const database = await requireDatabase(run);
  const { paused, version, members, metadata } = database;
  const image = asked.postgresVersion ? run.noted("plan").pods?.images?.[asked.postgresVersion] : undefined;
  const spec = image === undefined ? asked : { ...asked, image };
  const present = { shutdown: paused, postgresVersion: version, image: members.image ?? null };
  const done = Object.entries(spec).every(([field, value]) => present[field as keyof typeof present] === value);
  const freed = asked.shutdown === false && metadata.annotations?.[KEEP_STOPPED] !== undefined;
  if (done && !freed && metadata.annotations?.[OPERATION] === run.reference) return database;
  const annotations = { [OPERATION]: run.reference, ...(freed && { [KEEP_STOPPED]: null }) };
  return changeDatabase(run, database, { annotations, ...spec });
}

export function isKeptStopped(run: UpgradeRun, { metadata }: PostgresDatabase): boolean {
  return metadata.annotations?.[KEEP_STOPPED] === run.reference;
}

/** Has a conflict if the database changed after it was read. */
export async function changeDatabase(
  run: UpgradeRun,
  database: PostgresDatabase,
  change: PostgresChange,
): Promise<PostgresDatabase> {
  // The empty patch has a conflict in a worker that was frozen and replaced.
  await run.patchMetadata({});
  return plannedHost(run).change(database, change);
}

export async function untilStopped(run: UpgradeRun, database: PostgresDatabase): Promise<Outcome> {
  const stopped = database.shutDown && (await plannedHost(run).members(database)).members.length === 0;
  return stopped ? CONTINUE : wait("Stopping", `Waiting for ${database.metadata.name} to stop.`, RECHECK_MS);
}

/** The server on the volume that is being upgraded, if it runs or is being started. */
export async function primaryMember(run: UpgradeRun, database: PostgresDatabase): Promise<Member | undefined> {
  const { members } = await plannedHost(run).members(database);
  const primary = run.noted("plan").pods?.primary;
  return primary ? members.find(({ name }) => name === primary) : members[0];
}

export async function recordDataVersion(run: UpgradeRun): Promise<void> {
  const database = await requireDatabase(run);
  const { to } = run.noted("plan");
  if (database.dataVersion === to) return;
  await run.patchMetadata({});
  await plannedHost(run).recordDataVersion(database, to);
}

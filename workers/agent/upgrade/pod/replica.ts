import { appendFile, mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Refusal } from "../../../../shared/errors.ts";
import { deleteFiles } from "../../../../shared/repository/deletion/delete.ts";
import { DeletionProof } from "../../../../shared/repository/deletion/proof.ts";
import { unlessMissing } from "../../../../shared/storage/files.ts";
import { type Endpoint, loginOf, queryServer, replicationEnv } from "../../engines/postgres/session.ts";
import { exists, move, namesIn, remove } from "../../files/durable-files.ts";
import { refuseBlockers } from "../../protocol/findings.ts";
import type { AgentContext } from "../../protocol/protocol.ts";
import { carryConfiguration, configurationFiles } from "../carry-configuration.ts";
import { type DataFolder, runTool, type Server, type Site, siteOf } from "../site.ts";
import { tablespacesOf, walOf } from "../volume/external-folders.ts";
import { proveServing } from "./hand-over.ts";
import type { PodInput } from "./in-pod.ts";
import { homeOf, offlinePath } from "./layout.ts";
import { bringOnline, takeOffline, versionIn } from "./offline-folder.ts";

const CONTROL = "global/pg_control";
const REPLICA_STATE = /^Database cluster state: +(shut down in recovery|in archive recovery)$/m;
/** Files that only a replica, or a copy on its way to being one, has. */
const REPLICA_MARKS = ["standby.signal", "recovery.conf", "backup_label"];

/** The other pods of a StatefulSet might be databases of their own, which no copy of the primary may replace. */
export async function checkReplica(input: PodInput, context: AgentContext): Promise<void> {
  await requireReplica(siteOf(input, context).old);
}

/** Deletes a replica's data of version `from`. Its operator copies the other version from the primary. */
export async function dropReplica(
  input: PodInput & { systemId?: string; found?: string; withdrawn: boolean },
  context: AgentContext,
): Promise<void> {
  // An upgrade goes back only from a version that has committed nothing.
  const proof = input.withdrawn ? DeletionProof.worthless(false) : DeletionProof.succeeded(input.systemId, input.found);
  const old = { ...siteOf(input, context).old, path: homeOf(input.layout, input.from) };
  await requireReplica(old);
  await removeBulk(old, proof);
  await deleteFiles(old.path, proof);
}

/** Replaces a stopped replica's data of version `from` by a copy of the primary's. It keeps its own configuration. */
export async function rebuildReplica(
  input: PodInput & { primary: Server; systemId?: string },
  context: AgentContext,
): Promise<void> {
  const { layout, from, to } = input;
  const proof = await proveServing(input.primary, input, context);
  const found = siteOf(input, context);
  const site = { ...found, old: { ...found.old, path: offlinePath(layout, from) } };
  if (!(await versionIn(found.new.path)) && (await versionIn(found.old.path))) {
    await requireReplica(found.old);
    await takeOffline(layout, from);
    await removeBulk(site.old, proof);
    await copyPrimary(site, { ...input.primary, ...(await loginOf(input, context)) }, proof, context);
    await move(site.staged.path, offlinePath(layout, to));
  }
  await bringOnline(layout, to);
  await deleteFiles(site.old.path, proof);
  await remove(site.work());
}

async function requireReplica(folder: DataFolder): Promise<void> {
  if (!(await exists(join(folder.path, CONTROL)))) return;
  for (const mark of REPLICA_MARKS) if (await exists(join(folder.path, mark))) return;
  if (REPLICA_STATE.test(await runTool(folder, "pg_controldata", [folder.path]))) return;
  throw new Refusal(
    "NotAReplica",
    `${folder.home} there is not a replica's folder, and may hold data that the primary lacks. ` +
      "Make that instance a replica, or scale it away.",
  );
}

/** Deletes a folder's tables and WAL, wherever they lie. Its links stay, so that a second run finds the same places. */
async function removeBulk(folder: DataFolder, proof: DeletionProof): Promise<void> {
  const { path, version } = folder;
  // From here on no server starts on this folder.
  await deleteFiles(join(path, CONTROL), proof);
  for (const { location } of await tablespacesOf(folder)) await removeEntries(location, `PG_${version}_`, proof);
  const wal = await walOf(folder);
  // A volume's root can only be emptied.
  if (wal) await deleteFiles(wal, proof).catch(() => removeEntries(wal, "", proof));
  await deleteFiles(join(path, "base"), proof);
}

async function copyPrimary(site: Site, primary: Endpoint, proof: DeletionProof, context: AgentContext): Promise<void> {
  const { old, staged } = site;
  await remove(staged.path);
  await mkdir(site.work(), { recursive: true });
  for (const { location } of await tablespacesOf(old)) await removeEntries(location, `PG_${staged.version}_`, proof);

  const args = [`--pgdata=${staged.path}`, "--wal-method=stream", "--checkpoint=fast", "--no-password"];
  const wal = await walOf(old);
  if (wal) args.push(`--waldir=${(await namesIn(wal)).length ? join(wal, "pg_wal") : wal}`);
  const slot = await slotOf(old);
  if (slot) {
    const create = `SELECT pg_create_physical_replication_slot($1, true)
      WHERE NOT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1)`;
    await queryServer(primary, create, [slot]);
    args.push(`--slot=${slot}`);
  }
  context.report({ message: `Copying PostgreSQL ${staged.version} from the primary to a replica.` });
  await runTool(staged, "pg_basebackup", args, { env: await replicationEnv(primary, context), signal: context.signal });

  // Bitnami's image keeps this file elsewhere, and checking a configuration needs one.
  await appendFile(join(staged.path, "postgresql.conf"), "", { mode: 0o600 });
  refuseBlockers(await carryConfiguration(site));
  if (staged.version < 12) return;
  const recovery = await unlessMissing(readFile(join(staged.path, "recovery.conf"), "latin1"));
  const settings = recovery?.replace(/^\s*standby_mode\b.*$/gm, "").replace(/^\s*trigger_file\b.*$/gm, "");
  if (settings) await appendFile(join(staged.path, "postgresql.auto.conf"), `\n${settings}\n`, "latin1");
  await remove(join(staged.path, "recovery.conf"));
  await writeFile(join(staged.path, "standby.signal"), "", { mode: 0o600 });
}

/** An upgrade loses the primary's physical slots, and a replica that names one would never stream again. */
export async function slotOf({ path }: Pick<DataFolder, "path">): Promise<string | undefined> {
  const files = (await configurationFiles(path)).filter((file) => file.endsWith(".conf"));
  // What ALTER SYSTEM set comes last, and wins.
  files.sort((a, b) => Number(a === "postgresql.auto.conf") - Number(b === "postgresql.auto.conf"));
  const texts = await Promise.all(files.map((file) => readFile(join(path, file), "latin1")));
  return [...texts.join("\n").matchAll(/^[ \t]*primary_slot_name[ \t=]+'?(\w*)/gm)].at(-1)?.[1];
}

async function removeEntries(folder: string, prefix: string, proof: DeletionProof): Promise<void> {
  for (const name of await namesIn(folder)) {
    if (name.startsWith(prefix) && name !== "lost+found") await deleteFiles(join(folder, name), proof);
  }
}

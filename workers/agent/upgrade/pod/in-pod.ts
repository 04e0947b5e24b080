import { mkdir, readFile, rmdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { Refusal } from "../../../../shared/errors.ts";
import { USUAL_PROGRAMS } from "../../engines/postgres/programs.ts";
import { exists, firstThatExists, remove } from "../../files/durable-files.ts";
import type { Action, AgentContext } from "../../protocol/protocol.ts";
import type { Server, UpgradeInput } from "../site.ts";
import { becomeOwnerOf } from "./identity.ts";
import { homeOf, type Layout, offlinePath } from "./layout.ts";
import { finishMoves, removeGuard, requireOfflineRoom, takeOffline, versionIn } from "./offline-folder.ts";

export type PodInput = UpgradeInput & { layout: Layout };

/** Lets actions that expect `pgNN` folders of their own run on whatever layout their input describes. */
export function inPod<Actions extends Record<string, Action<never, unknown>>>(actions: Actions): Actions {
  const wrapped = Object.entries(actions).map(([name, action]) => {
    const act = action as Action<UpgradeInput, unknown>;
    const run: Action<UpgradeInput & Partial<PodInput>, unknown> = (input, context) =>
      input.layout ? runInLayout(act, { ...input, layout: input.layout }, context) : act(input, context);
    return [name, run];
  });
  return Object.fromEntries(wrapped);
}

async function runInLayout(act: Action<PodInput, unknown>, input: PodInput, context: AgentContext): Promise<unknown> {
  const { layout, from, to, server } = input;
  const owned = await firstThatExists([homeOf(layout, from), homeOf(layout, to), layout.offlineDir]);
  await becomeOwnerOf(owned ?? "/tmp");
  await finishMoves(layout);
  if (server || layout.stoppedAt) await requireDatabase(input);
  // Found only after the stop, this would keep the old version from starting again too.
  if (server) await requireOfflineRoom(layout, from);
  for (const version of layout.stoppedAt ? [from, to] : []) {
    await takeOffline(layout, version);
    // A killed server's lock names a process of another container, whose number may be in use in this one.
    await remove(join(offlinePath(layout, version), "postmaster.pid"));
  }

  const place = async (version: number): Promise<[number, { path: string; home: string }]> => {
    const home = homeOf(layout, version);
    return [version, { path: (await versionIn(home)) === version ? home : offlinePath(layout, version), home }];
  };
  const places = Object.fromEntries([await place(from), await place(to)]);
  if (server || layout.stoppedAt) await ensureConfiguration(places[from]?.path);
  const workDir = join(layout.offlineDir, "work");
  if (owned) await mkdir(workDir, { recursive: true });
  const settings = { dataDir: layout.offlineDir, workDir, postgresBin: await findPrograms(input) };
  try {
    return await act(
      { ...input, places, server: server && (await withPrivateKey(server)) },
      { ...context, setting: (name) => (name in settings ? settings[name as "dataDir"] : context.setting(name)) },
    );
  } finally {
    await leaveNothingIdle(input);
  }
}

async function requireDatabase({ layout, from, to }: PodInput): Promise<void> {
  for (const version of [from, to]) {
    if ((await versionIn(homeOf(layout, version))) === version) return;
  }
  // Between two renames of a task that was killed, the offline folder alone shows that the upgrade is under way.
  if ((await exists(layout.offlineDir)) && !(await versionIn(homeOf(layout, from)))) return;
  const found = await versionIn(homeOf(layout, from));
  throw new Refusal(
    "UpgradeBlocked",
    found
      ? `${homeOf(layout, from)} holds PostgreSQL ${found}, not ${from}. Correct spec.fromPostgresVersion.`
      : `${homeOf(layout, from)} holds no database. Check spec.fromPostgresVersion, and the policy's spec.connection.`,
  );
}

/** Bitnami's image keeps its configuration elsewhere, and PostgreSQL's programs need these files to be there. */
async function ensureConfiguration(folder: string | undefined): Promise<void> {
  if (!folder || !(await versionIn(folder)) || (await exists(join(folder, "postgresql.conf")))) return;
  await writeFile(join(folder, "postgresql.conf"), "", { mode: 0o600 });
}

async function findPrograms({ layout, from, to }: PodInput): Promise<string> {
  if (layout.programs) return layout.programs;
  for (const pattern of USUAL_PROGRAMS) {
    if (await firstThatExists([from, to].map((it) => pattern.replace("{version}", String(it))))) return pattern;
  }
  return USUAL_PROGRAMS[0];
}

/** libpq refuses a key that its group can read, as a pod's fsGroup makes it. */
async function withPrivateKey(server: Server): Promise<Server> {
  if (!server.replication?.keyFile) return server;
  const keyFile = "/tmp/replication.key";
  await writeFile(keyFile, await readFile(server.replication.keyFile), { mode: 0o600 });
  return { ...server, replication: { ...server.replication, keyFile } };
}

async function leaveNothingIdle({ layout, from, to }: PodInput): Promise<void> {
  for (const open of [from, to]) {
    if ((await versionIn(homeOf(layout, open))) === open) await removeGuard(layout, open === from ? to : from);
  }
  const work = join(layout.offlineDir, "work");
  // Each folder is removed only if it is empty.
  for (const folder of [work, dirname(work)]) await rmdir(folder).catch(() => {});
}

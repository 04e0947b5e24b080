import { existsSync } from "node:fs";
import { join } from "node:path";
import { connectPostgres } from "../../../infra/connect/database-connection.ts";
import { findLogin, requireDatabase } from "../../../infra/connect/database-login.ts";
import { poll } from "../../../infra/stack/poll.ts";
import { messageOf } from "../../../shared/errors.ts";
import { ALLOW_UPGRADE, DRIVE } from "../../../shared/resources/annotations.ts";
import { postgresClusterKind } from "../../../shared/resources/crunchy/postgres-cluster.ts";
import { pgUpgradeKind } from "../../../shared/resources/operations/upgrade.ts";
import { backupPolicyKind } from "../../../shared/resources/policy/backup-policy.ts";
import { entriesOf } from "../../../workers/platform/local/layout.ts";
import { LEDGER, readSnapshot } from "../checks/copies.ts";
import { guardFile } from "../checks/guard.ts";
import { checkNothingLeft } from "../checks/leftovers.ts";
import { type Row, wrongRows } from "../checks/rows.ts";
import { diceFor } from "../dice.ts";
import { POSTGRES } from "../engines/postgres.ts";
import { query } from "../engines/stock-server.ts";
import { DATABASE } from "../rig/site.ts";
import { writersOf } from "../rig/writers.ts";
import type { Ending, Round } from "../round.ts";

const FROM = 14;
const NAME = "upgrade";
const VERSION = "SELECT current_setting('server_version_num')::int / 10000";
const WHOLE_SNAPSHOT = /\/tail\/manifest\.json$/;

type Postgres = Awaited<ReturnType<typeof startPostgres>>;

/** Upgrades a new PostgreSQL 14 while it serves. */
export async function playUpgradeRound(round: Round) {
  const { plan, site, rig } = round;
  const dice = diceFor(plan.seed, plan.round, NAME);
  const [to, transferMethod] = [dice.pick([15, 18]), dice.pick(["Link", "Link", "Copy"])];
  const postgres = await startPostgres(round);
  const { writers } = postgres;
  const stopGuard = await guardData(round, postgres, to);
  try {
    writers.start();
    await writers.grow();
    const ending = await round.underFaults({ writers, object: { kind: pgUpgradeKind, name: NAME } }, async () => {
      const spec = { postgresClusterName: DATABASE, fromPostgresVersion: FROM, toPostgresVersion: to, transferMethod };
      const onStep = (step: string, isFailing: boolean) => round.operation.enter(step, isFailing);
      const metadata = { annotations: { [DRIVE]: "true" } };
      return (await round.start(pgUpgradeKind, NAME, spec, { metadata, onStep })).ended();
    });
    round.judge(ending);
    await writers.grow(1);
    await writers.stop();
    await checkDatabase(round, postgres, ending, to);
    const folders = await checkSnapshot(round, postgres, ending);
    await checkNothingLeft(round, { clusterKind: postgresClusterKind, folders, said: ending.message });
  } finally {
    await writers.stop();
    await stopGuard();
    await rig.kube.delete(postgresClusterKind, site.id(DATABASE));
  }
}

async function startPostgres({ site, rig: { kube, hosts } }: Round) {
  const spec = { postgresVersion: FROM, instances: [{ name: "instance1", replicas: 1 }] };
  await site.create(postgresClusterKind, DATABASE, spec, { annotations: { [ALLOW_UPGRADE]: NAME } });
  const targetRef = { kind: postgresClusterKind.kind, name: DATABASE };
  await site.create(backupPolicyKind, DATABASE, { targetRef, storage: site.block });
  const find = async () => findLogin(kube, hosts, await requireDatabase(kube, site.id(DATABASE)));
  const login = await poll(`${site.namespace} to answer`, find, { intervalMs: 500 });
  const ask = <T>(text: string) =>
    poll(`${site.namespace} to answer`, async () => {
      const client = await connectPostgres(login);
      return ((await client.query({ text, rowMode: "array" }).finally(() => client.end())).rows ?? []) as T[];
    });
  await ask(POSTGRES.schema);
  const writers = writersOf(async () => {
    const connection = await POSTGRES.signIn(login);
    const server = String((await query(connection, VERSION))[0]);
    return { server, append: (token) => POSTGRES.append(connection, token), close: () => connection.destroy() };
  });
  return { ask, writers };
}

/** The old files may be shared with the new version, or go, only while a whole snapshot is stored. */
async function guardData(round: Round, { ask }: Postgres, to: number) {
  const { site } = round;
  const [[file = ""] = []] = await ask<string[]>("SELECT pg_relation_filepath('shop.ledger')");
  const requireSnapshot = async (what: string) => {
    const isStored = (await site.keys()).some((key) => WHOLE_SNAPSHOT.test(key));
    round.broke("copy", !isStored && `The old files were ${what} while no whole snapshot was stored.`);
  };
  return guardFile(join(site.volume, `pg${FROM}`, file), {
    linked: () => requireSnapshot("linked"),
    async deleted() {
      const hasSuccessor = [FROM, to].some((version) =>
        existsSync(join(site.volume, `pg${version}/global/pg_control`)),
      );
      round.broke("copy", !hasSuccessor && "The old files were deleted with no data folder in their place.");
      await requireSnapshot("deleted");
    },
  });
}

async function checkDatabase(round: Round, { ask, writers }: Postgres, { state, message }: Ending, to: number) {
  round.broke("copy", wrongRows(await ask<Row>(LEDGER), { first: [], later: writers.commits }), "The live database");
  const [[version] = []] = await ask<number[]>(VERSION);
  const said = state === "Succeeded" || message.includes(`stays on ${to}`) ? to : FROM;
  round.broke("truth", state !== "Unknown" && version !== said && `It is ${state}, and PostgreSQL ${version} serves.`);
  const slots = await ask("SELECT slot_name FROM pg_replication_slots");
  round.broke("truth", slots.length > 0 && `The replication slot ${slots} is left over.`);
  const folders = entriesOf(round.site.volume).filter((name) => /^pg\d+$/.test(name));
  round.broke("truth", state === "Succeeded" && folders.length > 1 && `The folders ${folders} are left over.`);
}

/** Returns the folders of the whole snapshots. Each must hold every commit from before the stop. */
async function checkSnapshot(round: Round, { writers }: Postgres, { state, message }: Ending) {
  const keys = (await round.site.keys()).filter((key) => WHOLE_SNAPSHOT.test(key));
  const folders = keys.map((key) => key.replace(WHOLE_SNAPSHOT, ""));
  const isSaid = state === "Succeeded" || message.includes("The snapshot is in");
  round.broke("restores", isSaid && folders.length === 0 && "The snapshot that the status names is not whole.");
  const stoppedAt = round.operation.entered.get("ship-wal") ?? 0;
  for (const folder of folders) {
    const rows = await readSnapshot(round.site, folder).catch((error) =>
      round.broke("restores", messageOf(error), folder),
    );
    if (!rows) continue;
    const later = writers.commits.filter(({ server }) => server === String(FROM));
    const isRequired = ({ sentAt }: { sentAt: number }) => state === "Succeeded" || sentAt < stoppedAt;
    round.broke("restores", wrongRows(rows, { first: [], later, isRequired }), "The snapshot");
    round.proved++;
  }
  return folders;
}

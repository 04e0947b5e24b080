import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { backupKind } from "../../shared/resources/operations/backup.ts";
import { restoreKind } from "../../shared/resources/operations/restore.ts";
import { backupProgress, restoreProgress } from "./backup-and-restore.ts";
import { CLUSTER, describeReadings, loadReadings, withHippo } from "./hippo.ts";
import { compare, type Stage } from "./stage.ts";

const BACKUP = "hippo-to-s3";
const RESTORE = "hippo-readings";

/** Drops a table of PostgreSQL, and brings it back alone as it was just before that transaction. */
export async function playRescueTable(stage: Stage): Promise<void> {
  const targetRef = { kind: postgresClusterKind.kind, name: CLUSTER };
  await loadReadings(stage);
  stage.say(`Backing ${CLUSTER} up to s3`);
  await stage.create(backupKind, BACKUP, { targetRef, storageName: "s3" });
  await stage.follow(backupKind, BACKUP, backupProgress);

  const { expected, xid } = await withHippo(stage, async (hippo) => {
    stage.say("Adding 100 more readings, which no backup holds");
    await hippo.query("INSERT INTO readings (value, note) SELECT random(), 'late' FROM generate_series(1, 100)");
    const expected = await describeReadings(hippo);
    await hippo.query("BEGIN; DROP TABLE readings");
    const [{ xid }] = (await hippo.query("SELECT txid_current()::text AS xid")).rows;
    await hippo.query("COMMIT");
    stage.say(`The accident: DROP TABLE readings, in transaction ${xid}, which had ${expected}`);
    return { expected, xid };
  });

  stage.say(`Bringing the table back while ${CLUSTER} serves`);
  const tables = [{ name: "postgres.public.readings", as: "postgres.public.readings" }];
  await stage.create(restoreKind, RESTORE, {
    targetRef,
    backupName: BACKUP,
    pitr: { type: "transaction", gtid: xid },
    tables,
  });
  await stage.follow(restoreKind, RESTORE, restoreProgress);
  compare(stage, await withHippo(stage, describeReadings), expected);
}

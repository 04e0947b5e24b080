import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { pointOf } from "../../../shared/database/operations/backups.ts";
import { backupKind, pxcBackupKind } from "../../../shared/resources/operations/backup.ts";
import { compressedChunks, filesOf, putAsXbcloud } from "../../support/percona-layout.ts";
import { shellIn } from "../../support/shell.ts";
import { startWorld, type World } from "../../support/world.ts";

const UUID = "3e11fa47-71ca-11e1-9e33-c80aa9429562";
const [OLDER, NEWER, BROKEN] = ["01", "02", "03"].map((day) => `old-2026-03-${day}-12:00:00-full`);
const filesOn = (day: string) => ({
  "shop/orders.ibd": Buffer.from(`rows of ${day}`),
  xtrabackup_checkpoints: Buffer.from("backup_type = full-backuped\n"),
  xtrabackup_info: Buffer.from(
    `server_version = 8.0.35\nend_time = ${day} 12:00:09\nbinlog_pos = filename 'b', GTID of the last change '${UUID}:1-7'\n`,
  ),
});

let world: World;
let shell: ReturnType<typeof shellIn>;
let url: string;

beforeAll(async () => {
  world = await startWorld();
  await world.stopWorker();
  const { endpointUrl, accessKeyId, secretAccessKey } = world.servers.s3;
  const bucket = {
    AWS_ENDPOINT_URL: endpointUrl,
    AWS_ACCESS_KEY_ID: accessKeyId,
    AWS_SECRET_ACCESS_KEY: secretAccessKey,
  };
  shell = shellIn(world.home, { ...world.env, ...bucket, AWS_EC2_METADATA_DISABLED: "true" });
  url = `s3://${world.bucket}`;
  for (const name of [OLDER, NEWER, BROKEN]) {
    const keys = await putAsXbcloud(world.stores.s3, name, compressedChunks(filesOn(name.slice(4, 14)), "lz4"));
    if (name === BROKEN) await world.stores.s3.delete(keys.slice(0, 1));
  }
});

afterAll(() => world?.stop());

test("import finds Percona's backups, places the one that has an object, and names the one that is incomplete", async () => {
  const theirs = await world.create(pxcBackupKind, "theirs", { pxcCluster: "old", storageName: "s3" });
  await world.kube.replaceStatus(pxcBackupKind, {
    ...theirs,
    status: { state: "Succeeded", destination: `${url}/${OLDER}` },
  });

  const { stdout, stderr } = await shell.run(`refloat import ${url} -n ${world.namespace} -o json`);

  expect(JSON.parse(stdout).items).toMatchObject([
    { name: "theirs", result: "annotated" },
    { database: "old", destination: `${url}/${NEWER}`, result: "created" },
  ]);
  expect(stderr).toMatch(/Not imported: .*03-12:00:00-full\/shop\/orders\.ibd\.lz4\.0+ is missing/);
  const objects = [
    await world.get(pxcBackupKind, "theirs"),
    ...(await world.kube.list(backupKind, { namespace: world.namespace })),
  ];
  expect(objects.map(pointOf)).toMatchObject(
    ["01", "02"].map((day) => ({ position: `${UUID}:1-7`, consistentAt: `2026-03-${day}T12:00:10.000Z` })),
  );
  expect((await shell.json(`refloat verify ${url}/${NEWER}`)).items).toMatchObject([{ name: NEWER, result: "Intact" }]);
});

test("export writes the newest as one plain stream, and never over a file", async () => {
  await shell.ok(`refloat export ${url} --file out.xbstream`);

  expect(filesOf(readFileSync(join(world.home, "out.xbstream")))).toEqual(filesOn("2026-03-02"));
  expect(await shell.run(`refloat export ${url} --backup ${OLDER} --file out.xbstream`)).toMatchObject({ code: 2 });
  expect(filesOf(readFileSync(join(world.home, "out.xbstream")))).toEqual(filesOn("2026-03-02"));
});

test("export gives one of Refloat's own backups to stock tar through a pipe", async () => {
  const fixture = "test/fixtures/format-1/backup";
  const { parts } = JSON.parse(readFileSync(join(fixture, "manifest.json"), "utf8"));
  for (const name of ["manifest.json", ...parts.map((part: { name: string }) => part.name)])
    await world.stores.s3.put(`own/backup/${name}`, readFileSync(join(fixture, name)));

  const rows = await shell.ok(
    `set -o pipefail; refloat export ${url}/own/backup --file - | tar -xO shop/notes.ibd | grep -ao "in the backup"`,
  );

  expect(rows).toBe("in the backup\n");
});

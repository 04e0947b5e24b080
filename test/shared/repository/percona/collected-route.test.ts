import { createHash } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { collectedRoute } from "../../../../shared/repository/percona/collected-route.ts";
import { ARCHIVE_FORMAT, TIMELINES_FOLDER } from "../../../../shared/repository/timeline.ts";
import { FilesystemStore } from "../../../../shared/storage/filesystem-store.ts";

const OLD = "aaaaaaaa-0000-0000-0000-000000000000";
const NEW = "bbbbbbbb-0000-0000-0000-000000000000";
const database = { namespace: "shop", name: "db", uid: "uid" };
const backupAt = (second: number, timeline: string, position: string) => ({
  database,
  timeline,
  position,
  consistentAt: new Date(second * 1000).toISOString(),
});

/** Each file's set, by the second at which it starts. Planning needs no events. */
async function collected(files: Record<number, string>) {
  const folder = mkdtempSync(join(tmpdir(), "refloat-collected-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const store = new FilesystemStore({ type: "filesystem", claimName: "binlogs", prefix: "" }, folder);
  for (const [second, gtids] of Object.entries(files)) {
    const key = `binlog_${second}_${createHash("md5").update(gtids).digest("hex")}`;
    await store.put(key, Buffer.from("\xfebin", "latin1"));
    await store.put(`${key}-gtid-set`, Buffer.from(gtids));
    for (const part of gtids.split(",")) await store.put(`last-binlog-set-${part.split(":")[0]}`, Buffer.from(gtids));
  }
  return store;
}

test.each([
  [`${OLD}:1-150,${NEW}:1-10`, `${NEW}:11-20`],
  [`${OLD}:1-150`, `${NEW}:1-20`],
])("what a restore left behind is not replayed onto the later backup %s", async (position, next) => {
  const store = await collected({ 1000: `${OLD}:140-200`, 3000: next });

  const route = await collectedRoute(store, backupAt(2000, NEW, position), { type: "latest" });

  expect(route?.[0].timeline.head?.position.toString()).toBe(`${OLD}:1-150,${NEW}:1-20`);
});

test("nor is it where nothing has been collected since that backup", async () => {
  const store = await collected({ 1000: `${OLD}:140-200` });

  const planned = collectedRoute(store, backupAt(2000, NEW, `${OLD}:1-150,${NEW}:1-10`), { type: "latest" });

  await expect(planned).rejects.toMatchObject({ reason: "AmbiguousTimeline" });
});

test("latest is refused once Refloat's archive of a later timeline goes on past the collector's files", async () => {
  const store = await collected({ 1000: `${OLD}:90-150,${NEW}:1-5` });
  const plan = () => collectedRoute(store, backupAt(2000, OLD, `${OLD}:1-100`), { type: "latest" });
  expect(await plan()).toHaveLength(1);

  const head = { format: ARCHIVE_FORMAT, database, position: `${OLD}:1-150,${NEW}:1-900` };
  await store.put(`${TIMELINES_FOLDER}/${NEW}/head.json`, Buffer.from(JSON.stringify(head)));

  await expect(plan()).rejects.toThrow(/goes on to .*:1-900/);
});

test("the collector's record of its last file shows those that are gone, and latest is refused without it", async () => {
  const store = await collected({ 3000: `${OLD}:101-150` });
  const plan = (crossGaps = false) =>
    collectedRoute(store, backupAt(2000, OLD, `${OLD}:1-100`), { type: "latest" }, crossGaps);

  await store.put(`last-binlog-set-${OLD}`, Buffer.from(`${OLD}:171-200`));
  expect((await plan())?.[0].timeline.head?.position.toString()).toBe(`${OLD}:1-200`);

  await store.delete([`last-binlog-set-${OLD}`]);
  await expect(plan()).rejects.toThrow(/lacks the collector's last-binlog-set.*:1-150/);
  expect((await plan(true))?.[0].timeline.head?.position.toString()).toBe(`${OLD}:1-150`);
});

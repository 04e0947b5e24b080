import { once } from "node:events";
import { afterAll, expect, test } from "vitest";
import { poll } from "../../infra/stack/poll.ts";
import { GtidSet } from "../../shared/recovery/gtid-set.ts";
import { readHead } from "../../shared/repository/timeline.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { startStorageProxy } from "../faults/rig/storage-proxy.ts";
import { runningAgents } from "../support/agents.ts";
import { openLedger } from "../support/ledger.ts";
import { archivingTo } from "../support/operations.ts";
import { startWorld } from "../support/world.ts";

const world = await startWorld();
const proxy = await startStorageProxy(world.servers.s3.endpointUrl, world.bucket);
afterAll(async () => {
  await world.stop();
  proxy.close();
});

test("a database that is paused in the middle of an upload has its last commits archived", async () => {
  const storages = { s3: { s3: { endpointUrl: proxy.endpointUrl } } };
  await world.createMysql("db", { backup: { storages, ...archivingTo("s3").backup } });
  const ledger = await openLedger(() => world.mysql("db"));
  const [[timeline]] = await ledger.sql("SELECT @@server_uuid");
  const executed = async () => GtidSet.parse((await ledger.sql("SELECT @@global.gtid_executed"))[0][0]);
  const isArchived = async (position: GtidSet) =>
    (await readHead(world.stores.s3, timeline))?.position.contains(position);
  const first = await executed();
  await poll("the archiver to catch up", () => isArchived(first));

  const bystander = await world.mysql("db");
  const clientsDropped = once(bystander, "error");
  let isHeld = false;
  proxy.rules.add(async ({ method, key }) => {
    if (method !== "PUT" || key.endsWith(".json")) return undefined;
    isHeld = true;
    await clientsDropped;
  });
  await ledger.add(1);
  await poll("an upload to begin", async () => isHeld);
  await ledger.add();
  const last = await executed();
  await world.patch(pxcClusterKind, "db", { spec: { pause: true } });

  await poll("the archiver to go", async () => runningAgents(world.home, "archiveBinlogs").length === 0);
  expect(await isArchived(last)).toBe(true);
});

import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import type { Login } from "../../../../infra/connect/database-login.ts";
import { codeOf } from "../../../../shared/errors.ts";
import { Session } from "../../../../workers/agent/engines/mysql/server/session.ts";
import { PERCONA } from "../../../../workers/agent/galera/flavours.ts";
import { Replicator } from "../../../../workers/agent/galera/replication/replicator.ts";
import type { Files } from "../../../../workers/agent/galera/start/mounted.ts";
import { applyPasswords } from "../../../../workers/agent/galera/start/passwords.ts";
import { alsoKey, type Channel, REPLICATION_KEY } from "../../../../workers/agent/protocol/member-settings.ts";
import { until } from "../../../support/until.ts";
import { startWorld, type World } from "../../../support/world.ts";

// What a Percona XtraDB Cluster member would run, on the MySQL servers that can be had here.
let world: World;
let logins: Record<"east" | "west", Login>;
let sessions: Record<"east" | "west", Session>;

beforeAll(async () => {
  world = await startWorld();
  await world.createMysql("east");
  await world.createMysql("west", { secretsName: "east-secrets" });
  logins = { east: await world.login("east"), west: await world.login("west") };
  sessions = { east: await Session.open(logins.east), west: await Session.open(logins.west) };
  await sessions.west.query("SET SESSION sql_log_bin = 0");
});
afterAll(async () => {
  for (const session of Object.values(sessions ?? {})) session.destroy();
  await world?.stop();
});

test("an account accepts both passwords during a rotation and one after it, and no GTID is made", async () => {
  const [old, fresh, other] = ["the-old-one", "it's \\ a n#w ?pässword", "a-second-thought"];
  const accepts = (password: string) =>
    Session.open({ ...logins.west, user: "monitor", password }).then(
      (session) => Boolean(session.close() ?? true),
      (error) => (codeOf(error) === "ER_ACCESS_DENIED_ERROR" ? false : Promise.reject(error)),
    );
  let before: Files = {};
  const apply = async (monitor: string, also?: string, { restarted = false } = {}) => {
    const files = { monitor, [alsoKey("monitor")]: also };
    await applyPasswords(sessions.west, "mysql", files, restarted ? {} : before);
    before = files;
    return Promise.all([old, fresh, other].map(accepts));
  };
  expect(await apply(old)).toEqual([true, false, false]);
  expect(await apply(old, other)).toEqual([true, false, true]);
  expect(await apply(old, fresh)).toEqual([true, true, false]);
  expect(await apply(fresh, old, { restarted: true })).toEqual([true, true, false]);
  expect(await apply(fresh)).toEqual([false, true, false]);
  await sessions.west.query(PERCONA.reloadTls);
  expect(await sessions.west.value("SELECT @@global.gtid_executed")).toBe("");
});

/** Another way to the source, which can be cut. */
async function startRelay(to: Login) {
  const sockets: Socket[] = [];
  const server = createServer((near) => {
    const far = connect(to.port, to.host);
    for (const socket of [near, far]) sockets.push(socket.on("error", () => {}));
    near.pipe(far).pipe(near);
  });
  await once(server.listen(0, to.host), "listening");
  const cut = () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(cut);
  const { port } = server.address() as AddressInfo;
  return { source: { host: to.host, port }, cut, mend: () => once(server.listen(port, to.host), "listening") };
}

test("a channel follows the first source that serves, moves when that fails, returns, and goes when it is unlisted", async () => {
  const { east, west } = sessions;
  const relay = await startRelay(logins.east);
  const lightest = await startRelay(logins.east);
  const direct = { host: logins.east.host, port: logins.east.port };
  const options = { sourceRetryCount: 2, sourceConnectRetry: 60, ssl: false, sslSkipVerify: false };
  const channel: Channel = { name: "East_1", sources: [relay.source, direct, lightest.source], ...options };
  const password = (await world.readSecret({ secretName: "east-secrets", secretKey: "replication" })) ?? "";
  const peers = [true];
  const member = {
    name: "west-0",
    vendor: "mysql",
    identity: 1,
    readOnly: false,
    askPeers: async () => peers,
  } as const;
  const replicator = new Replicator(member);
  const look = async (channels: Channel[], passwords = ["not-yet-rotated", password]) => {
    const order = { identity: 1200, channels, replicator: member.name, followed: {} };
    return (await replicator.follow(west, { [REPLICATION_KEY]: JSON.stringify(order) }, passwords))?.channels[0];
  };
  const reaches = async (id: number, { host, port }: typeof direct) => {
    await east.query("INSERT INTO shop.orders VALUES (?)", [id]);
    await until(async () => {
      expect(await look([channel])).toEqual({ name: channel.name, followed: { source: `${host}:${port}` } });
      expect(await west.value("SELECT SUM(id) FROM shop.orders")).toBe(
        await east.value("SELECT SUM(id) FROM shop.orders"),
      );
    });
  };
  await east.query("CREATE DATABASE shop");
  await east.query("CREATE TABLE shop.orders (id INT PRIMARY KEY)");
  await west.query("CHANGE REPLICATION SOURCE TO SOURCE_HOST = ? FOR CHANNEL 'unlisted'", [direct.host]);

  expect((await look([channel]))?.problem).toContain("Another member");
  expect([await west.query("SHOW REPLICA STATUS"), await west.value("SELECT @@read_only")]).toEqual([[], "1"]);
  peers.length = 0;
  expect((await look([channel], ["wrong"]))?.problem).toMatch(/No source serves.*refused the password/);
  await reaches(1, relay.source);
  relay.cut();
  await reaches(2, direct);

  await west.query("INSERT INTO shop.orders VALUES (3)");
  await east.query("INSERT INTO shop.orders VALUES (3)");
  await until(async () => expect((await look([channel]))?.problem).toMatch(/failed executing transaction|Duplicate/));
  await west.query("DELETE FROM shop.orders WHERE id = 3");
  await reaches(4, direct);
  await relay.mend();
  await reaches(5, relay.source);

  await look([]);
  expect([await west.query("SHOW REPLICA STATUS"), await west.value("SELECT @@read_only")]).toEqual([[], "0"]);
});

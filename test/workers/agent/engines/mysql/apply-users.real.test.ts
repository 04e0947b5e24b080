import { afterAll, beforeAll, expect, test } from "vitest";
import type { Login } from "../../../../../infra/connect/database-login.ts";
import { codeOf } from "../../../../../shared/errors.ts";
import { applyUsers, type CustomUser } from "../../../../../workers/agent/engines/mysql/accounts/apply-users.ts";
import { Session } from "../../../../../workers/agent/engines/mysql/server/session.ts";
import type { AgentContext } from "../../../../../workers/agent/protocol/protocol.ts";
import { startWorld, type World } from "../../../../support/world.ts";

const PASSWORD = "it's the user's";
let world: World;
let login: Login;
let root: Session;

beforeAll(async () => {
  world = await startWorld();
  await world.createMysql("db");
  login = await world.login("db");
  root = await Session.open(login);
});
afterAll(async () => {
  root?.destroy();
  await world?.stop();
});

/** Each test is a cluster of its own, on the one server. */
function apply(clusterUid: string, ...listed: (Partial<CustomUser> & { name: string })[]) {
  const password = { secretName: "user", secretKey: "password" };
  const users = listed.map((user) => ({
    password,
    hosts: ["%"],
    dbs: [],
    grants: [],
    withGrantOption: false,
    ...user,
  }));
  const access = { members: [login], password: { secretName: "db-secrets", secretKey: "root" } };
  const readSecret: AgentContext["readSecret"] = async (ref) => (ref === password ? PASSWORD : world.readSecret(ref));
  return applyUsers({ access, clusterUid, users }, { readSecret } as AgentContext);
}

/** Undefined where there is no such account. */
async function grantsOf(name: string, host = "%") {
  const rows = await root.query("SHOW GRANTS FOR ?@?", [name, host]).catch((error) => {
    if (codeOf(error) !== "ER_NONEXISTING_GRANT") throw error;
  });
  const lines = rows?.map((row) => String(Object.values(row)[0]).replace(/^GRANT | TO `.*`@`.*`/g, ""));
  return lines?.filter((line) => line !== "USAGE ON *.*");
}

test("a privilege, a database, a host and the grant option go when they leave the list, and what was granted by hand stays", async () => {
  const name = "o'shop";
  const user = { name, dbs: ["a", "b's"], grants: ["select", "INSERT"], hosts: ["%", "App.Example"] };
  await apply("grants", { ...user, withGrantOption: true });
  await root.query("GRANT DELETE ON a.* TO ?@'%'", [name]);
  expect(await grantsOf(name, "app.example")).toHaveLength(2);

  await apply("grants", { name, dbs: ["a"], grants: ["SELECT"] });
  expect(await grantsOf(name)).toEqual(["SELECT, DELETE ON `a`.*"]);
  expect(await grantsOf(name, "app.example")).toBeUndefined();

  await apply("grants", { name, dbs: ["a"], grants: ["ALL PRIVILEGES"] });
  expect(await grantsOf(name)).toEqual(["ALL PRIVILEGES ON `a`.*"]);
  await apply("grants", { name, grants: ["PROCESS", "BACKUP_ADMIN"] });
  expect(await grantsOf(name)).toEqual(["PROCESS ON *.*", "BACKUP_ADMIN ON *.*"]);
  await apply("grants", { name });
  expect(await grantsOf(name)).toEqual([]);
});

test("a removed user is dropped and signed out, and its data and the accounts of others stay", async () => {
  await root.query("CREATE USER by_hand");
  await apply("source", { name: "inherited" });
  await apply("drops", { name: "leaver", dbs: ["kept"], grants: ["ALL"] }, { name: "stayer" });
  const open = await Session.open({ ...login, user: "leaver", password: PASSWORD });
  await open.query("CREATE TABLE kept.orders (id INT PRIMARY KEY) SELECT 7 AS id");

  await apply("drops", { name: "stayer" });
  await expect(open.query("SELECT id FROM kept.orders")).rejects.toThrow();
  expect([await grantsOf("leaver"), await grantsOf("stayer")]).toEqual([undefined, []]);

  await root.query("CREATE USER leaver");
  await apply("drops");
  const left = await Promise.all(["stayer", "leaver", "by_hand", "inherited"].map((name) => grantsOf(name)));
  expect(left).toEqual([undefined, [], [], []]);
  expect(await root.value("SELECT id FROM kept.orders")).toBe("7");
});

test("a user whom the server refuses holds up no removal, and can be corrected", async () => {
  await apply("typos", { name: "gone" }, { name: "narrowed", grants: ["PROCESS"] });
  const typos = { name: "typo", dbs: ["t"], grants: ["SELEKT", "NO SUCH THING", "PROCESS", "BACKUP_ADMIN"] };
  await expect(apply("typos", typos, { name: "narrowed" })).rejects.toThrow("refused user typo");
  expect([await grantsOf("gone"), await grantsOf("narrowed")]).toEqual([undefined, []]);

  await apply("typos", { ...typos, grants: ["SELECT"] });
  expect(await grantsOf("typo")).toEqual(["SELECT ON `t`.*"]);
});

test("a typo revokes nothing, and does not hand over an account that was made by hand", async () => {
  await root.query("CREATE USER handmade");
  const app = { name: "app", dbs: ["n"], grants: ["ALL"] };
  await apply("slips", app);
  const slips = [
    { ...app, grants: ["SELECT", "INSRT"] },
    { name: "handmade", dbs: ["n"], grants: ["SELCT"] },
  ];
  await expect(apply("slips", ...slips)).rejects.toThrow(/refused user app.*refused user handmade/s);
  expect(await grantsOf("app")).toEqual(["ALL PRIVILEGES ON `n`.*"]);

  await apply("slips", { ...app, grants: ["SELECT"] });
  expect([await grantsOf("app"), await grantsOf("handmade")]).toEqual([["SELECT ON `n`.*"], []]);
});

test("monitor may use the administrative port, on which ProxySQL checks the members", async () => {
  expect(await grantsOf("monitor")).toContain("SERVICE_CONNECTION_ADMIN ON *.*");
});

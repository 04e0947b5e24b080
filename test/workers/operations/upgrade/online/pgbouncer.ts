import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import pg from "pg";
import { onTestFinished } from "vitest";
import { poll } from "../../../../../infra/stack/poll.ts";
import { choosePorts } from "../../../../../infra/stack/ports.ts";
import { secretKind } from "../../../../../shared/resources/core.ts";
import { unprivileged } from "../../../../../workers/platform/local/unprivileged.ts";
import { unpackDebian } from "../../../../support/debian.ts";
import type { World } from "../../../../support/world.ts";
import type { OnlineScene } from "./online-scene.ts";

const ADMIN = { user: "bouncer", password: "bouncer-password" };

/** Debian's PgBouncer before a scene's server, until the test ends. */
export async function startPgBouncer(world: World, { name, login }: OnlineScene, mode = "transaction") {
  const root = await unpackDebian("pgbouncer", ["pgbouncer", "libevent-2.1-7", "libc-ares2"]);
  const folder = mkdtempSync("/tmp/refloat-test-");
  const { port } = await choosePorts(["port"]);
  writeFileSync(
    join(folder, "users"),
    [ADMIN, login].map(({ user, password }) => `"${user}" "${password}"\n`).join(""),
  );
  const settings = [
    ...["[databases]", `* = host=${login.host} port=${login.port}`, "[pgbouncer]"],
    ...["listen_addr = 127.0.0.1", `listen_port = ${port}`, "unix_socket_dir =", `pool_mode = ${mode}`],
    ...["auth_type = scram-sha-256", `auth_file = ${folder}/users`, `admin_users = ${ADMIN.user}`],
  ];
  writeFileSync(join(folder, "pgbouncer.ini"), `${settings.join("\n")}\n`);
  const [program, ...args] = await unprivileged()([join(root, "usr/sbin/pgbouncer"), join(folder, "pgbouncer.ini")]);
  const env = { LD_LIBRARY_PATH: join(root, "usr/lib/x86_64-linux-gnu") };
  const server = execa(program, args, { env, stdio: "ignore", reject: false });
  async function stop() {
    server.kill("SIGKILL");
    await server;
    rmSync(folder, { recursive: true, force: true });
  }
  onTestFinished(stop);
  async function touch() {
    const client = new pg.Client({ ...login, port, database: "postgres" });
    await client.connect();
    return client.query("SELECT").finally(() => client.end());
  }
  await poll("PgBouncer", () => touch().catch(() => false));
  const secretName = `${name}-pgbouncer`;
  await world.kube.create(secretKind, { metadata: world.id(secretName), stringData: ADMIN });
  return { login: { ...login, port }, spec: { address: `localhost:${port}`, secretName }, stop };
}

import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { connectMysql } from "../../../infra/connect/database-connection.ts";
import { poll } from "../../../infra/stack/poll.ts";
import { choosePorts, LOOPBACK } from "../../../infra/stack/ports.ts";
import { runProgram, startProgram } from "../../../workers/agent/run-program.ts";
import { mysqlOptions } from "../../../workers/hosts/local/mysql-options.ts";
import { rows } from "../../support/ledger.ts";
import { programs } from "../../support/programs.ts";
import type { World } from "../../support/world.ts";
import { placeAt } from "../transfer/places.ts";
import { programEnv } from "../transfer/programs.ts";
import type { Shop } from "./shop.ts";

/** The speed of Refloat's private server, so that only the way of replaying differs. */
const RELAXED = [
  "--innodb-flush-log-at-trx-commit=0",
  "--innodb-doublewrite=OFF",
  "--innodb-log-writer-threads=OFF",
  "--innodb-flush-method=fsync",
];
const REPLACE = 'rclone cat --include "*.zst" "$1" | zstd -d | tar -x -C "$2"';
const REPLAY = `mysqlbinlog --no-defaults --disable-log-bin "$1" | mysql --no-defaults --binary-mode -u root -S "$2"`;

/** A server of its own, restored from the shop's backup and from a binlog file that is already on its disk. */
export async function serverByHand(world: World, shop: Shop) {
  const data = join(world.home, "by-hand");
  const socket = join(world.home, "by-hand.sock");
  const { port } = await choosePorts(["port"] as const);
  const { remote, rcloneEnv } = placeAt("s3", world.servers, world.bucket, world.servers.s3.endpointUrl);
  const env = { ...rcloneEnv, PATH: `${programs.mysqlBin}:${programEnv.PATH}`, MYSQL_PWD: shop.login.password };
  const shell = (script: string, ...args: string[]) =>
    runProgram("bash", ["-o", "pipefail", "-c", script, "bash", ...args], { env });

  async function replaceAndStart() {
    rmSync(data, { recursive: true, force: true });
    mkdirSync(data);
    await shell(REPLACE, `${remote}/${shop.backup.folder}`, data);
    const address = [`--bind-address=${LOOPBACK}`, `--port=${port}`, `--socket=${socket}`];
    const args = ["--no-defaults", "--user=root", ...mysqlOptions().args, ...RELAXED, `--datadir=${data}`, ...address];
    const { child, ended } = startProgram(join(programs.mysqlBin, "mysqld"), args);
    const stop = () => {
      child.kill("SIGTERM");
      return ended;
    };
    const connect = () => connectMysql({ ...shop.login, port });
    return { stop, connection: await poll("the server to answer", connect, { intervalMs: 20 }) };
  }

  let server = await replaceAndStart();
  return {
    stop: () => server.stop(),

    /** Stops, replaces, starts and replays. Gives the seconds that all of it took, and those of the replay. */
    async restore() {
      const stoppedAt = performance.now();
      await server.stop();
      server = await replaceAndStart();
      const startedAt = performance.now();
      await shell(REPLAY, shop.binlog, socket);
      const endedAt = performance.now();
      const replayed = await rows(server.connection, "CHECKSUM TABLE shop.accounts, shop.payments");
      expect(shop.checksums).toEqual(expect.arrayContaining(replayed));
      return { downtime: (endedAt - stoppedAt) / 1000, replay: (endedAt - startedAt) / 1000 };
    },
  };
}

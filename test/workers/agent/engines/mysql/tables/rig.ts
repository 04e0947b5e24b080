import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { choosePorts } from "../../../../../../infra/stack/ports.ts";
import { HOLDING_PREFIX } from "../../../../../../shared/engines/holding.ts";
import { parseTables, quoteName } from "../../../../../../shared/engines/mysql/table-name.ts";
import type { EngineContext } from "../../../../../../workers/agent/engines/engine.ts";
import type { ScratchCopy } from "../../../../../../workers/agent/engines/mysql/restore/scratch-copy.ts";
import {
  bringBack,
  type Request,
  tidyTables,
} from "../../../../../../workers/agent/engines/mysql/tables/restore-tables.ts";
import { createTiedShop, dumpShop } from "../../../../../support/tied-shop.ts";
import { type Engine, startRig } from "../replay/rig.ts";

export type TablesRig = Awaited<ReturnType<typeof startTablesRig>>;

interface Options {
  replace?: boolean;
  foreign?: boolean;
  user?: string;
}

const CHANGES = /\b(CREATE (?!TABLE `\w+`\.|VIEW `shop)|ALTER|DROP|RENAME|GRANT |INSERT|LOCK)/;

async function galeraArgs() {
  const { mariadbRoot } = await import("../../../../../support/mariadb-programs.ts");
  const { group, ist } = await choosePorts(["group", "ist"] as const);
  return [
    ...["--wsrep-on=ON", "--wsrep-new-cluster", "--wsrep-cluster-address=gcomm://", "--wsrep-node-address=127.0.0.1"],
    `--wsrep-provider=${join(mariadbRoot, "usr/lib/galera/libgalera_smm.so")}`,
    `--wsrep-provider-options=gmcast.listen_addr=tcp://127.0.0.1:${group};ist.recv_addr=127.0.0.1:${ist};gcache.size=8M`,
    ...["--binlog-format=ROW", "--wsrep-auto-increment-control=OFF"],
  ];
}

/** A live server, and another that stands for the restored backup. Each connection to the first can be cut. */
export async function startTablesRig(engine: Engine, { galera = false } = {}) {
  const rig = await startRig(engine);
  const backup = await rig.start("backup", {
    args: ["--log-bin=rows", "--binlog-format=ROW", "--binlog-checksum=NONE"],
  });
  const live = galera ? await rig.start("galera", { args: await galeraArgs() }) : rig.source;
  const sockets = new Set<Socket>();
  let onSent: (text: string) => boolean = () => false;
  const proxy = createServer({ noDelay: true }, (client) => {
    const server = connect(live.server.socket);
    for (const socket of [client, server]) sockets.add(socket.on("error", () => {}));
    server.pipe(client);
    client.on("close", () => server.end(() => server.destroy()));
    client.on("data", (data) => {
      server.write(data);
      if (onSent(data.toString("latin1"))) for (const socket of sockets) socket.destroy();
    });
  }).listen(0, "127.0.0.1");
  await once(proxy, "listening");
  const context = {
    signal: new AbortController().signal,
    readSecret: async () => "",
    report() {},
    setting: () => live.dataDir,
  } as unknown as EngineContext;
  const dump = ({ server }: typeof live) =>
    dumpShop(engine === "mysql" ? "mysqldump" : "mariadb-dump", [`--socket=${server.socket}`, "--user=root"]);

  /** `--table` and `--schema` entries, as NAME or NAME=NEW. */
  function restoreOf(names: string[], { user, ...options }: Options = {}) {
    const entries = names.map((text) => ({ name: text.split("=")[0], as: text.split("=")[1] }));
    const members = [{ host: "127.0.0.1", port: (proxy.address() as AddressInfo).port }];
    const id = randomBytes(4).toString("hex");
    const request = {
      access: { members, password: {}, replicated: user && { user, alone: true } },
      holdingSchema: HOLDING_PREFIX + id,
      tables: parseTables(entries, options.replace),
      ...options,
    } as Request;
    const attempt = () =>
      bringBack(request, context, async (use) => {
        const session = await backup.server.connect();
        await session.query("FLUSH BINARY LOGS");
        const scratch = { server: { ...backup.server, session }, copy: {}, binlogDir: backup.dataDir, context };
        return use(scratch as ScratchCopy).finally(() => session.close());
      });
    const tidy = () => tidyTables(request, context);
    return { id, attempt, tidy, run: () => attempt().finally(tidy) };
  }

  return {
    live,
    restoreOf,
    dump: () => dump(live),
    /** Makes the shop anew, with `more`, on both servers. */
    async reset(more = "") {
      for (const { sql, connect } of [live, backup]) {
        const own = (await sql("SHOW DATABASES")).flat().filter((name) => /^(shop|crm|refloat)/.test(`${name}`));
        const connection = await connect();
        await connection.query(`SET foreign_key_checks = 0; ${own.map((name) => `DROP DATABASE ${quoteName(`${name}`)};`).join("")}
          SET foreign_key_checks = 1`);
        await createTiedShop(connection);
        if (more) await connection.query(more);
        await connection.end();
      }
    },
    /** Calls `act` with each packet that the restore sends. If it answers true, every connection is cut behind that. */
    watch(act: (text: string) => boolean = () => false) {
      onSent = act;
    },
    /** Cuts behind the restore's nth change after the rows were copied. Tells whether it came to that. */
    cutAt(nth: number) {
      let count = -1;
      onSent = (text) => (count >= 0 ? CHANGES.test(text) : /INSERT.*`plan`/.test(text)) && ++count === nth;
      return () => count >= nth;
    },
    /** The shop of a server that has replayed all that the live one has logged. */
    async replayed() {
      await rig.replay();
      return dump(rig.copy);
    },
    async stop() {
      proxy.close();
      await rig.stop();
    },
  };
}

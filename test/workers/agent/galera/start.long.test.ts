import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { findInstallation } from "../../../../workers/agent/engines/mysql/server/installation.ts";
import { withPrivateServer } from "../../../../workers/agent/engines/mysql/server/private-server.ts";
import { Session } from "../../../../workers/agent/engines/mysql/server/session.ts";
import { readConfiguration } from "../../../../workers/agent/galera/start/configuration.ts";
import { prepareBootstrap } from "../../../../workers/agent/galera/start/prepare-start.ts";
import { accountsFile } from "../../../../workers/agent/galera/start/server-files.ts";
import { engineRig } from "./engine-rig.ts";

const { signal } = new AbortController();
const PASSWORDS = { root: "Roots-passw0rd", monitor: "Monitors-passw0rd" };
const SUMMER = "SELECT CONCAT(@@lower_case_table_names, ' ', @@innodb_page_size, ' ', FROM_UNIXTIME(1782900000))";

test.each(["mysql", "mariadb"] as const)(
  "%s starts on new data with the configured layout and a named zone, and on restored data that has no zones",
  async (vendor) => {
    const rig = await engineRig(vendor);
    const included = join(rig.folder, "included.cnf");
    writeFileSync(included, "[mysqld]\ninnodb-page-size = 8k\n");
    const configuration = `[mysqld]\nlower_case_table_names=1\ndefault_time_zone='Europe/Paris'\n!include ${included}`;
    const settings = rig.settings(configuration);
    const start = () => rig.start(configuration, withoutGalera(accountsFile(settings, PASSWORDS)), PASSWORDS.root);

    await prepareBootstrap(settings, { kind: "empty" }, signal);
    const first = await start();
    expect(await first.session.value(SUMMER)).toBe("1 8192 2026-07-01 12:00:00");
    await first.session.query("TRUNCATE mysql.time_zone_name");
    await first.stop();
    await expect(start()).rejects.toThrow("unknown default time zone");

    await prepareBootstrap(settings, { kind: "restored" }, signal);
    const second = await start();
    expect(await second.session.value(SUMMER)).toBe("1 8192 2026-07-01 12:00:00");
    await second.stop();

    // All that one of Percona's backups tells of its layout.
    const copy = { installation: await findInstallation(), dataDir: rig.dataDir, signal };
    const found = await withPrivateServer({ ...copy, settings: { innodb_page_size: "8192" } }, ({ session }) =>
      session.value("SELECT @@lower_case_table_names"),
    );
    expect(found).toBe(vendor === "mysql" ? "1" : "0");
  },
);

test("an adopted member keeps the image's settings and its older accounts, beside data that was set aside", async () => {
  const rig = await engineRig("mysql");
  const [imageFile, configurationFile] = [join(rig.folder, "node.cnf"), join(rig.folder, "user.cnf")];
  // The first would stop 8.4, and the last is not the server's.
  const image = `[mysqld]\ndefault_authentication_plugin=mysql_native_password\ndatadir=/var/lib/mysql
innodb_flush_log_at_trx_commit  = 2\nnet_retry_count  = 23\ninnodb_file_per_table = 1\n[sst]\nprogress=/var/lib/mysql/sst_in_progress`;
  writeFileSync(imageFile, image);
  writeFileSync(configurationFile, "innodb_file_per_table = 0");
  const configuration = await readConfiguration(
    { configurationFile, nativePasswords: true },
    { ...rig.flavour, imageFile },
  );
  const settings = rig.settings(configuration);
  const start = (more = "") =>
    rig.start(configuration + more, withoutGalera(accountsFile(settings, PASSWORDS)), PASSWORDS.root);
  await prepareBootstrap(settings, { kind: "empty" }, signal);
  const before = await start();
  await before.session.query("CREATE USER app@localhost IDENTIFIED BY 'by-name'");
  await before.stop();
  const aside = join(rig.folder, "aside");
  cpSync(rig.dataDir, aside, { recursive: true });
  cpSync(aside, join(rig.dataDir, ".refloat/restore-1/previous"), { recursive: true });

  const { session, port, stop } = await start("\npassword_history=3");

  expect(await session.value("SELECT CONCAT(@@net_retry_count, @@innodb_file_per_table)")).toBe("230");
  expect(await session.value("SELECT @@innodb_flush_log_at_trx_commit")).toBe("1");
  const plugins = "SELECT GROUP_CONCAT(DISTINCT plugin) FROM mysql.user WHERE user IN ('monitor', 'app')";
  expect(await session.value(plugins)).toBe("mysql_native_password");
  const app = await Session.open({ host: "127.0.0.1", port, user: "app", password: "by-name" });
  expect(await app.value("SELECT CURRENT_USER()").finally(() => app.destroy())).toBe("app@localhost");
  await stop();
  await (await start("\npassword_history=3")).stop();
  await expect(start("\nauthentication_policy=*,,\nmysql_native_password=OFF")).rejects.toThrow(/1524|is not loaded/);
});

function withoutGalera(sql: string) {
  return sql.replace("SET SESSION wsrep_on = OFF;\n", "");
}

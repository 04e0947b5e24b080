import { expect, test } from "vitest";
import { mysqlOptions } from "../../../../workers/hosts/local/mysql-options.ts";

test("reads an option file's quotes, comments and sections, and names what it leaves out", () => {
  const { args, ignored } = mysqlOptions(`
    # tuning
    [mysqld]
    max-connections = 77 # enough
    sql_mode = "ANSI_QUOTES,NO_ZERO_DATE"
    default_time_zone='Europe/Paris'
    innodb_file_per_table
    binlog_format = row
    wsrep_provider_options = "gcache.size=1G"
    [sst]
    tmpdir = /tmp
  `);
  expect(args.filter((arg) => !mysqlOptions().args.includes(arg))).toEqual([
    "--max_connections=77",
    "--sql_mode=ANSI_QUOTES,NO_ZERO_DATE",
    "--default_time_zone=Europe/Paris",
    "--innodb_file_per_table",
  ]);
  expect(ignored).toEqual(["wsrep_provider_options", "[sst]"]);
});

test.each(["\r\n", "\r"])("reads lines that end in %j", (end) => {
  expect(mysqlOptions(["[mysqld]", "# tuning", "max_connections=77"].join(end)).args).toContain("--max_connections=77");
});

test.each([
  "datadir=x",
  "loose-plugin-load-add=x.so",
  "early_plugin_load=x.so",
  "init_file=x",
  "general_log_file=x",
  "innodb_data_file_path=x:12M",
  "innodb_undo_directory=..",
  "USER=nobody",
  "bind-address=127.0.0.2",
  "admin_port=1",
  "skip-grant-tables",
  "skip-networking",
  "log-error=x",
  "secure_file_priv=",
  "skip-log-bin",
  "gtid_mode=OFF",
  "some_future_option=../x",
])("refuses %s by name", (line) => {
  const name = line.split("=")[0]?.toLowerCase().replaceAll("-", "_");
  expect(() => mysqlOptions(`[mysqld]\n${line}`)).toThrow(`spec.pxc.configuration: "${name}"`);
});

test.each(["!include other.cnf", "cache.datadir=x", "max connections=1"])("refuses the line %s", (line) => {
  expect(() => mysqlOptions(`[mysqld]\n${line}`)).toThrow("line 2");
});

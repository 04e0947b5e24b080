import { mkdirSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { shellQuote } from "../../infra/stack/env-file.ts";
import { programs } from "./programs.ts";

/** Sizes and thread counts only. With the stock ones, a start costs three times the CPU and a backup twice the bytes. */
const OPTIONS = [
  "performance-schema=OFF",
  "innodb-buffer-pool-size=16M",
  "innodb-redo-log-capacity=8M",
  "innodb-log-buffer-size=2M",
  "innodb-doublewrite-pages=8",
  "innodb-log-writer-threads=OFF",
  "innodb-read-io-threads=1",
  "innodb-write-io-threads=1",
  "innodb-use-native-aio=OFF",
  "innodb-sync-spin-loops=0",
  "table-open-cache=200",
];

/**
 * A folder of MySQL's programs in which every server, be it a member or a task's own, is a small one.
 * A data folder with the default layout is copied from a template, which saves five seconds.
 */
export async function smallMysqlBin(folder: string) {
  mkdirSync(folder);
  for (const name of readdirSync(programs.mysqlBin).filter((name) => name !== "mysqld"))
    symlinkSync(join(programs.mysqlBin, name), join(folder, name));
  const stock = join(programs.mysqlBin, "mysqld");
  const options = OPTIONS.map((option) => `--${option}`);
  const template = join(folder, "template");
  const plain = ["--no-defaults", ...(process.getuid?.() === 0 ? ["--user=root"] : []), "--initialize-insecure"];
  await execa(stock, [...plain, `--datadir=${template}`, ...options]);
  // Without this file, each copy makes a server UUID of its own.
  rmSync(join(template, "auto.cnf"));
  const script = `#!/bin/sh
for last; do :; done
case "$*" in "${plain.join(" ")} --datadir=\${last#--datadir=}") exec cp -a ${shellQuote(template)} "\${last#--datadir=}" ;; esac
exec ${shellQuote(stock)} "$@" ${options.join(" ")}
`;
  writeFileSync(join(folder, "mysqld"), script, { mode: 0o755 });
  return folder;
}

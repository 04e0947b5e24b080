import { mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { shellQuote } from "../../../infra/stack/env-file.ts";
import { programs } from "../../support/programs.ts";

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

/** A folder of MySQL's programs in which every server, be it a member or a task's own, is a small one. */
export function smallMysqlBin(folder: string) {
  mkdirSync(folder);
  for (const name of readdirSync(programs.mysqlBin).filter((name) => name !== "mysqld"))
    symlinkSync(join(programs.mysqlBin, name), join(folder, name));
  const stock = shellQuote(join(programs.mysqlBin, "mysqld"));
  const options = OPTIONS.map((option) => `--${option}`).join(" ");
  writeFileSync(join(folder, "mysqld"), `#!/bin/sh\nexec ${stock} "$@" ${options}\n`, { mode: 0o755 });
  return folder;
}

import { join } from "node:path";
import { type InstallOptions, installProgramSet } from "../../../infra/programs/install.ts";
import { installStackPrograms, MYSQL } from "../../../infra/programs/stack-programs.ts";
import { LZ4, ZSTD } from "../../support/stock-tools.ts";

export const HELM = { name: "helm", packages: ["kubernetes-helm=4.2.0"] };
export const VALKEY = { name: "valkey", packages: ["valkey-server=9.0.3"] };

export const MYSQL_SERIES = {
  "8.0": { name: "mysql80", packages: ["mysql-server=8.0.33", "mysql-client=8.0.33"] },
  "8.4": MYSQL,
};
const KUBERNETES = {
  name: "node",
  packages: [
    "etcd=3.4.16",
    "kubernetes-server=1.34.3",
    "kubernetes-client=1.34.3",
    "kubernetes-node=1.34.3",
    "coredns=1.8.4",
    "minio-server=2025.01.20.14.49.07",
    "openssl=3",
  ],
};

/** Returns the folders of the programs that the node and its clients run. */
export async function installNodePrograms(options: InstallOptions): Promise<string[]> {
  return [
    join(await installProgramSet(KUBERNETES, options), "bin"),
    join(await installProgramSet(HELM, options), "bin"),
  ];
}

/** What test files ask for as they load. They run in the node's network, from where nothing can be downloaded. */
export async function installTestPrograms(options: InstallOptions): Promise<void> {
  await installStackPrograms(options);
  for (const set of [LZ4, ZSTD, MYSQL_SERIES["8.0"]]) await installProgramSet(set, options);
}

import { mkdir, symlink } from "node:fs/promises";
import { join, relative } from "node:path";
import { codeOf } from "../../shared/errors.ts";
import { cacheFolder, fingerprint, type InstallOptions, installProgramSet, type ProgramSet } from "./install.ts";

const SERVERS: ProgramSet = {
  name: "servers",
  packages: [
    "etcd=3.4.16",
    "kubernetes-server=1.34.3",
    "kubernetes-client=1.34.3",
    "valkey-server=9.0.3",
    "minio-server=2025.01.20.14.49.07",
    "openssl=3",
  ],
};
export const MYSQL: ProgramSet = { name: "mysql", packages: ["mysql-server=8.4.2", "mysql-client=8.4.2"] };
const POSTGRES_VERSIONS = ["14.23", "15.18", "18.6"];

/** The folders that hold the embedded stack's programs. */
export interface StackPrograms {
  /** etcd, kube-apiserver, kubectl, valkey-server, minio and openssl. */
  serversBin: string;
  mysqlBin: string;
  /** With `{version}` in place of the major version. */
  postgresBin: string;
}

export async function installStackPrograms(options: InstallOptions): Promise<StackPrograms> {
  return {
    serversBin: join(await installProgramSet(SERVERS, options), "bin"),
    mysqlBin: join(await installProgramSet(MYSQL, options), "bin"),
    postgresBin: join(await installPostgres(options), "{version}", "bin"),
  };
}

export function postgresSet(major: number): ProgramSet {
  const version = POSTGRES_VERSIONS.find((pinned) => pinned.startsWith(`${major}.`));
  return { name: `postgres${major}`, packages: [`postgresql=${version}`] };
}

/** Returns a folder with one link for each major version, so that one pattern names them all. */
async function installPostgres(options: InstallOptions): Promise<string> {
  const folder = join(cacheFolder(), "programs", `postgres-${fingerprint(POSTGRES_VERSIONS)}`);
  for (const version of POSTGRES_VERSIONS) {
    const major = String(Number.parseInt(version, 10));
    const prefix = await installProgramSet(postgresSet(Number(major)), options);
    await mkdir(folder, { recursive: true });
    await symlink(relative(folder, prefix), join(folder, major)).catch((error: unknown) => {
      if (codeOf(error) !== "EEXIST") throw error;
    });
  }
  return folder;
}

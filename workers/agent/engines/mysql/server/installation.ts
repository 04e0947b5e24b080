import { Refusal } from "../../../../../shared/errors.ts";
import { runProgram } from "../../../../../shared/process/run-program.ts";
import type { Manifest } from "../../../../../shared/repository/manifest-schema.ts";

/** The database programs on this task's PATH. */
export interface Installation {
  engine: Exclude<Manifest["engine"], "postgres">;
  version: string;
  server: string;
  client: string;
}

export async function findInstallation(): Promise<Installation> {
  // MariaDB 11 no longer has the old names.
  const [server, banner] = await versionOf("mysqld").catch(() => versionOf("mariadbd"));
  const version = /\bVer (\d+\.\d+\.\d+)/.exec(banner)?.[1] ?? "";
  if (banner.includes("MariaDB")) return { engine: "mariadb", version, server, client: "mariadb" };
  // Percona Server's image has the clone plugin, and no XtraBackup.
  const engine = banner.includes("Percona") && !banner.includes("Percona Server") ? "xtrabackup" : "mysql";
  return { engine, version, server, client: "mysql" };
}

/** Such as `8.4` for `8.4.2-2.1`. */
export function seriesOf(version: string): string {
  return version.split(".").slice(0, 2).join(".");
}

/** A physical copy opens only in its own series. Before 8.0.34, MySQL could not go back even one patch release. */
export function refuseIncompatible(
  backup: Pick<Manifest, "engine" | "version">,
  here: Pick<Installation, "engine" | "version">,
): void {
  const patchOf = (version: string): number => Number.parseInt(version.split(".")[2] ?? "0", 10);
  const tooOld = seriesOf(here.version) === "8.0" && patchOf(here.version) < Math.min(34, patchOf(backup.version));
  if (backup.engine === here.engine && seriesOf(backup.version) === seriesOf(here.version) && !tooOld) return;
  throw new Refusal(
    "IncompatibleVersion",
    `The backup is of version ${backup.version} (engine ${backup.engine}), which is incompatible with this cluster's version ${here.version} (engine ${here.engine}). Restore it into a cluster that runs ${backup.version}.`,
  );
}

async function versionOf(program: string): Promise<[string, string]> {
  return [program, await runProgram(program, ["--no-defaults", "--version"])];
}

import { mkdir } from "node:fs/promises";
import { Refusal } from "../../../../shared/errors.ts";
import { lastLines } from "../../../../shared/process/run-program.ts";
import type { Finding } from "../../../../shared/resources/operations/rehearsal.ts";
import { readControlFile } from "../../engines/postgres/control-file.ts";
import { requireStopped } from "../../engines/postgres/private-server.ts";
import { type Endpoint, queryServer } from "../../engines/postgres/session.ts";
import { remove } from "../../files/durable-files.ts";
import { blocker } from "../../protocol/findings.ts";
import { carryConfiguration } from "../carry-configuration.ts";
import { ownFailure, runTool, type Site } from "../site.ts";

/** What `initdb` fixed for good when the old folder was made. */
export interface Birthmarks {
  installUser: string;
  encoding: string;
  collate: string;
  ctype: string;
  /** `c` for libc, `i` for ICU, `b` for builtin. Absent before 15. */
  provider: string | null;
  locale: string | null;
  icuRules: string | null;
  groupAccess: boolean;
  checksums: boolean;
  segmentBytes: number;
}

// Read through JSON, because these columns come and go between versions.
const BIRTHMARKS = `
  SELECT pg_get_userbyid(10) AS "installUser", pg_encoding_to_char(d.encoding) AS encoding,
    d.datcollate AS "collate", d.datctype AS ctype, j ->> 'datlocprovider' AS provider,
    coalesce(j ->> 'datlocale', j ->> 'daticulocale') AS locale, j ->> 'daticurules' AS "icuRules",
    coalesce(current_setting('data_directory_mode', true) = '0750', false) AS "groupAccess"
  FROM pg_database d, to_jsonb(d) j WHERE d.datname = 'template0'`;

export async function readBirthmarks(site: Site, old: Endpoint): Promise<Birthmarks> {
  const [row] = await queryServer<Omit<Birthmarks, "checksums" | "segmentBytes">>(old, BIRTHMARKS);
  if (!row) throw new Refusal("UpgradeBlocked", "The database template0 is missing. Create it again.");
  const { checksums, segmentBytes } = await readControlFile(site.old);
  return { ...row, checksums, segmentBytes };
}

export function initdbOptions(marks: Birthmarks, version: number): string[] {
  return [
    `--username=${marks.installUser}`,
    `--encoding=${marks.encoding}`,
    `--lc-collate=${marks.collate}`,
    `--lc-ctype=${marks.ctype}`,
    ...(marks.provider === "i" ? ["--locale-provider=icu", `--icu-locale=${marks.locale}`] : []),
    ...(marks.provider === "b" ? ["--locale-provider=builtin", `--builtin-locale=${marks.locale}`] : []),
    ...(marks.icuRules ? [`--icu-rules=${marks.icuRules}`] : []),
    ...(marks.checksums ? ["--data-checksums"] : []),
    ...(!marks.checksums && version >= 18 ? ["--no-data-checksums"] : []),
    ...(marks.groupAccess ? ["--allow-group-access"] : []),
    `--wal-segsize=${marks.segmentBytes / 2 ** 20}`,
  ];
}

/** Makes an empty staged folder that matches the old one and has its configuration. `wal` is where its WAL goes. */
export async function makeNewFolder(
  site: Site,
  marks: Birthmarks,
  { signal, wal }: { signal: AbortSignal; wal?: string },
): Promise<Finding[]> {
  const { staged } = site;
  await requireStopped(staged);
  await remove(staged.path);
  await mkdir(site.work(), { recursive: true });
  // pg_upgrade flushes the whole folder when it ends.
  const args = ["--pgdata", staged.path, "--no-sync", "--auth=reject", ...initdbOptions(marks, staged.version)];
  try {
    await runTool(staged, "initdb", [...args, ...(wal ? [`--waldir=${wal}`] : [])], { signal });
  } catch (error) {
    const problem = `PostgreSQL ${staged.version} cannot make a folder that matches the old one: ${lastLines(ownFailure(error).output, 4)}.`;
    return [blocker("Programs", problem, "Use an image that has the database's locale, on a volume with free space.")];
  }
  return carryConfiguration(site);
}

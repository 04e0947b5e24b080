import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import type { ObjectStore } from "../../shared/storage/object-store.ts";
import { programs } from "./programs.ts";

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), "refloat-stock-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true, maxRetries: 10 }));
  return folder;
}

export async function download(store: ObjectStore, folder: string) {
  for await (const { key } of store.list("")) {
    mkdirSync(dirname(join(folder, key)), { recursive: true });
    writeFileSync(join(folder, key), await store.get(key));
  }
  return folder;
}

/** Runs the very commands of docs/format.md on the first backup of PostgreSQL in a folder. Returns the data folder. */
export function followFormatDoc(bucket: string) {
  const script = /## PostgreSQL.*?```sh\n(.*?)```/s.exec(readFileSync("docs/format.md", "utf8"))?.[1];
  const [backup] = readdirSync(bucket)
    .filter((name) => name.endsWith("-full"))
    .map((name) => ({ name, ...JSON.parse(readFileSync(join(bucket, name, "manifest.json"), "utf8")) }))
    .filter(({ engine }) => engine === "postgres");
  const env = {
    PATH: `${programs.toolsBin}:${process.env.PATH}`,
    BACKUP: join(bucket, backup.name),
    TIMELINE: join(bucket, "timelines", backup.timeline),
    NUMBER: backup.settings.timeline_number,
  };
  const cwd = scratchFolder();
  execFileSync("sh", ["-ec", script as string], { cwd, env });
  return join(cwd, "data");
}

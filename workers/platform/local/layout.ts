import { createHash } from "node:crypto";
import { readdirSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Family } from "../../../shared/database/database.ts";
import { codeOf } from "../../../shared/errors.ts";
import type { ObjectName } from "../../../shared/kube/kube-client.ts";

export type ProcessKind = Family | "task" | "archiver" | "mirror";

const LONGEST_FOLDER_NAME = 200;

export function volumeFolder(home: string, family: Family, { namespace, name }: ObjectName): string {
  return resolve(home, "volumes", namespace, family, name);
}

export function scratchFolder(home: string, ownerUid: string): string {
  return resolve(home, "scratch", ownerUid);
}

export function processFolder(home: string, kind: ProcessKind, { namespace, name }: ObjectName): string {
  const full = encodeURIComponent(`${kind}_${namespace}_${name}`);
  const short = full.length > LONGEST_FOLDER_NAME ? full.slice(0, LONGEST_FOLDER_NAME) + digest(full) : full;
  return resolve(home, "processes", short);
}

export function processFolders(home: string, kind?: ProcessKind): string[] {
  const root = resolve(home, "processes");
  return entriesOf(root)
    .filter((name) => !kind || name.startsWith(`${kind}_`))
    .map((name) => join(root, name));
}

/** Outside the home, because a socket's path may be only about 100 bytes long. */
export function socketRoot(home: string): string {
  return `/tmp/refloat-${process.getuid?.()}-${digest(resolve(home))}`;
}

export function socketFolder(home: string, { namespace, name }: ObjectName): string {
  return join(socketRoot(home), digest(`${namespace}/${name}`));
}

/** None if the folder is missing. */
export function entriesOf(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch (error) {
    if (codeOf(error) === "ENOENT") return [];
    throw error;
  }
}

function digest(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, 16);
}

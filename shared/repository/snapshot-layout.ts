import { z } from "zod";
import type { Manifest } from "./manifest-schema.ts";

const locationsSchema = z.record(z.string().regex(/^\d+$/), z.string().startsWith("/"));

/** An upgrade's snapshot is two backups in one folder. It is whole once the tail has its manifest. */
export function snapshotFolders(folder: string): { base: string; tail: string } {
  return { base: `${folder}/base`, tail: `${folder}/tail` };
}

/** Inside the tail: the files of unlogged tables, which no WAL describes and recovery empties. */
export const UNLOGGED_FOLDER = "refloat_unlogged";

/** Each tablespace is a backup of its own. It lies under the base, so that it is deleted with it. */
export function tablespaceFolder(base: string, oid: string): string {
  return `${base}/tablespace-${oid}`;
}

/** The entry of a manifest's `settings` that lists the tablespaces. */
export function tablespaceSetting(spaces: readonly { oid: string; location: string }[]): Record<string, string> {
  if (spaces.length === 0) return {};
  return { tablespaces: JSON.stringify(Object.fromEntries(spaces.map(({ oid, location }) => [oid, location]))) };
}

/** Each tablespace's location, by its OID. */
export function tablespacesIn({ settings }: Pick<Manifest, "settings">): Record<string, string> {
  return locationsSchema.parse(JSON.parse(settings.tablespaces ?? "{}"));
}

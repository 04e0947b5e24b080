import { z } from "zod";
import { Refusal } from "../errors.ts";
import type { KubeObject } from "../kube/kube-client.ts";
import { readRules } from "../recovery/retention/rules.ts";
import { VERSIONS } from "../resources/annotations.ts";
import { type Lock, lockSchema } from "../resources/policy/lock.ts";
import type { Retention } from "../resources/policy/retention.ts";
import { unknownField } from "../resources/unknown-field.ts";
import type { StorageLock, VersionsToRead } from "../storage/versions.ts";

/** What a policy's lock asks of a storage, or nothing if it has none. `field` is the lock's path, such as `spec.lock`. */
export function readLock(
  lock: Lock | undefined,
  retention: Pick<Retention, "window"> | undefined,
  field: string,
): StorageLock | undefined {
  if (!lock) return undefined;
  // The default mode cannot be taken back, so nothing is guessed.
  const misspelt = unknownField(lock, lockSchema, field);
  if (misspelt) throw new Refusal("InvalidLock", `${misspelt} To lock nothing, remove ${field}.`);
  const windowMs = readRules([], { window: retention?.window }).policy?.window?.ms;
  if (windowMs) return { mode: lock.mode ?? "Compliance", windowMs };
  const window = field.replace(/lock$/, "retention.window");
  const state = retention?.window?.trim() ? `is ${JSON.stringify(retention.window)}` : "is not set";
  throw new Refusal(
    "InvalidLock",
    `${field} locks what the window needs, but ${window} ${state}. Set it to a time such as 7d, or remove ${field}.`,
  );
}

export function versionsAnnotation(versions: VersionsToRead | undefined): Record<string, string> {
  if (!versions) return {};
  return { [VERSIONS]: versions.before === undefined ? "all" : new Date(versions.before).toISOString() };
}

/** Spread on a storage, it reads the versions that the first of these objects to have the annotation asks for. */
export function readingVersions(objects: readonly (KubeObject | undefined)[]): { versions?: VersionsToRead } {
  const asking = objects.find((object) => object?.metadata.annotations?.[VERSIONS] !== undefined);
  const text = asking?.metadata.annotations?.[VERSIONS]?.trim();
  if (text === undefined) return {};
  if (text.toLowerCase() === "all") return { versions: {} };
  if (z.iso.datetime({ offset: true }).safeParse(text).success) return { versions: { before: Date.parse(text) } };
  throw new Refusal(
    "InvalidAnnotation",
    `The annotation ${VERSIONS} of ${asking?.metadata.name} is ${JSON.stringify(text)}. Write all, or a time such as 2026-03-01T12:00:00Z.`,
  );
}

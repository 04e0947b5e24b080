import { Refusal } from "../errors.ts";
import { readRules } from "../recovery/retention/rules.ts";
import type { Lock } from "../resources/policy/lock.ts";
import type { Retention } from "../resources/policy/retention.ts";
import type { StorageLock } from "../storage/versions.ts";

/** What a policy's lock asks of a storage, or nothing if it has none. `field` is the lock's path, such as `spec.lock`. */
export function readLock(
  lock: Lock | undefined,
  retention: Pick<Retention, "window"> | undefined,
  field: string,
): StorageLock | undefined {
  if (!lock) return undefined;
  const windowMs = readRules([], { window: retention?.window }).policy?.window?.ms;
  if (windowMs) return { mode: lock.mode ?? "Compliance", windowMs };
  const window = field.replace(/lock$/, "retention.window");
  const state = retention?.window?.trim() ? `is ${JSON.stringify(retention.window)}` : "is not set";
  throw new Refusal(
    "InvalidLock",
    `${field} locks what the window needs, but ${window} ${state}. Set it to a time such as 7d, or remove ${field}.`,
  );
}

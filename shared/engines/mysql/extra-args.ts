import { Refusal } from "../../errors.ts";
import type { ContainerOptions } from "../../resources/policy/storage-spec.ts";

interface Value {
  /** Matches all that follows the option's name. A value is never left out, or it would swallow the next argument. */
  pattern: RegExp;
  example: string;
}

const NUMBER: Value = { pattern: /^=\d+$/, example: "=4" };
const SIZE: Value = { pattern: /^=\d+([KMG]B?)?$/i, example: "=100M" };
const FLAG: Value = { pattern: /^$/, example: "" };
const QUERY_TYPE: Value = { pattern: /^=(all|update|select)$/i, example: "=all" };

/** The options that change how fast or how patiently a backup is taken, and never its content or its format. */
const ALLOWED = new Map<string, Value>([
  ["parallel", NUMBER],
  ["throttle", NUMBER],
  ["use-memory", SIZE],
  ["read-buffer-size", SIZE],
  ["open-files-limit", NUMBER],
  ["log-copy-interval", NUMBER],
  ["register-redo-log-consumer", FLAG],
  ["backup-lock-timeout", NUMBER],
  ["backup-lock-retry-count", NUMBER],
  ["lock-ddl-timeout", NUMBER],
  ["ftwrl-wait-timeout", NUMBER],
  ["ftwrl-wait-threshold", NUMBER],
  ["ftwrl-wait-query-type", QUERY_TYPE],
  ["kill-long-queries-timeout", NUMBER],
  ["kill-long-query-type", QUERY_TYPE],
  ["check-privileges", FLAG],
  ["no-version-check", FLAG],
  ["strict", FLAG],
]);

/** Checks the options that a backup will use: its own, which replace its storage's, or else its storage's. */
export function refuseUnsafeOptions(
  backup: { storageName?: string; containerOptions?: ContainerOptions },
  storage: { containerOptions?: ContainerOptions },
): void {
  const owner = backup.containerOptions ? "spec" : `The cluster's spec.backup.storages.${backup.storageName}`;
  const args = (backup.containerOptions ?? storage.containerOptions)?.args?.xtrabackup ?? [];
  refuseUnsafeArgs(args, `${owner}.containerOptions.args.xtrabackup`);
}

/** Only whole names pass, since what an abbreviation stands for differs between programs and versions. */
export function refuseUnsafeArgs(args: readonly string[], field: string): void {
  for (const [index, arg] of args.entries()) {
    // A value may be a password or a key, so no message repeats one.
    const [, written, rest = ""] = /^--([\w-]+)(.*)$/s.exec(arg) ?? [];
    const refusal = (problem: string): Refusal => new Refusal("UnsafeArgument", `${field}[${index}] ${problem}`);
    if (!written) throw refusal("is not a long option. Write each argument as one item, such as --parallel=4.");
    const name = written.replaceAll("_", "-").replace(/^loose-/, "");
    const value = ALLOWED.get(name);
    if (!value) {
      const allowed = [...ALLOWED.keys()].map((option) => `--${option}`).join(", ");
      throw refusal(
        `is --${written}, which is not known to leave the backup restorable. Remove it. These are allowed, spelled in full: ${allowed}.`,
      );
    }
    if (!value.pattern.test(rest))
      throw refusal(`is --${written} in a form that is not allowed. Write it like --${name}${value.example}.`);
  }
}

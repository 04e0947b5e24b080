import { Refusal } from "../../errors.ts";
import { abridged } from "../../format.ts";
import { parseQuantity } from "../../kube/quantity.ts";
import { parseDuration } from "../../time/duration.ts";
import { unknownField } from "../unknown-field.ts";
import { type OnlineSpec, onlineSpec } from "./upgrade.ts";

/** `spec.online` of an upgrade, checked. */
export interface OnlineRequest {
  maxWalBytes?: number;
  catchUpSeconds: number;
  pgbouncer?: { host: string; port: number; secretName: string };
}

/** One segment of the usual size. */
const LEAST_WAL_BYTES = 16 * 2 ** 20;
const ADDRESS = /^(?:\[([0-9a-f:]+)\]|([a-z0-9][a-z0-9.-]*))(?::(\d{1,5}))?$/i;

/** Throws a Refusal that names the field. */
export function readOnline(spec: OnlineSpec): OnlineRequest {
  const { maxWal, catchUpTimeout = "1h", pgbouncer } = spec;
  // With a misspelt `hold`, the swap would come unasked.
  const misspelt =
    unknownField(spec, onlineSpec, "spec.online") ??
    unknownField(pgbouncer ?? {}, onlineSpec.shape.pgbouncer.unwrap(), "spec.online.pgbouncer");
  if (misspelt) throw new Refusal("InvalidSpec", misspelt);
  const maxWalBytes = maxWal === undefined ? undefined : (parseQuantity(`${maxWal}`.trim()) ?? 0);
  if (maxWalBytes !== undefined && maxWalBytes < LEAST_WAL_BYTES)
    throw invalid("maxWal", maxWal, "a size of 16Mi or more, such as 20Gi");
  const catchUpMs = parseDuration(catchUpTimeout.trim());
  if (!catchUpMs) throw invalid("catchUpTimeout", catchUpTimeout, "a time in s, m, h or d, such as 90m");
  return { maxWalBytes, catchUpSeconds: catchUpMs / 1000, pgbouncer: pgbouncer && readPgBouncer(pgbouncer) };
}

function readPgBouncer({ address, secretName }: NonNullable<OnlineSpec["pgbouncer"]>): OnlineRequest["pgbouncer"] {
  const [, ipv6, host = ipv6, port = 6432] = ADDRESS.exec(address?.trim() ?? "") ?? [];
  if (!host || Number(port) < 1 || Number(port) > 65_535)
    throw invalid("pgbouncer.address", address, "HOST:PORT, such as pgbouncer:6432");
  if (!secretName?.trim())
    throw invalid("pgbouncer.secretName", secretName, "a Secret with the keys user and password");
  return { host, port: Number(port), secretName: secretName.trim() };
}

function invalid(field: string, given: unknown, wanted: string): Refusal {
  // An address in the form of a URL may hold a password.
  const shown = given === undefined ? "missing" : `${given}`.includes("@") ? "not valid" : `"${abridged(`${given}`)}"`;
  return new Refusal("InvalidSpec", `spec.online.${field} is ${shown}. Set it to ${wanted}.`);
}

import { mkdir, rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Session } from "../../engines/mysql/server/session.ts";
import { type Bundle, ENCRYPTED_KEY, TLS_USES, type TlsUse, tlsKey } from "../../protocol/member-settings.ts";
import type { Flavour } from "../flavours.ts";
import type { Files } from "./mounted.ts";

/** The server reads copies, so that the kubelet cannot swap a key between its reading of that and of the certificate. */
const FOLDER = "/tmp/tls";
const PARTS = ["ca", "cert", "key"] as const;

/** `clients`: only their connections can use TLS. `all`: Galera and state transfers must. */
export type TlsMode = "clients" | "all";

export function tlsMode(files: Files): TlsMode | undefined {
  if (!files[tlsKey("client", "cert")]) return undefined;
  return files[ENCRYPTED_KEY] === "true" ? "all" : "clients";
}

export function tlsPaths(use: TlsUse): Bundle {
  const path = (part: keyof Bundle): string => join(FOLDER, tlsKey(use, part));
  return { ca: path("ca"), cert: path("cert"), key: path("key") };
}

export async function installTls(files: Files): Promise<void> {
  await mkdir(FOLDER, { recursive: true, mode: 0o700 });
  for (const name of TLS_USES.flatMap((use) => PARTS.map((part) => tlsKey(use, part)))) {
    const path = join(FOLDER, name);
    await writeFile(`${path}.new`, files[name] ?? "", { mode: 0o600 });
    await rename(`${path}.new`, path);
  }
}

/** New connections get the new certificates, and open ones go on. */
export async function reloadTls(session: Session, flavour: Flavour, mode: TlsMode, files: Files): Promise<void> {
  await installTls(files);
  await session.query(flavour.reloadTls);
  if (mode === "all") await session.query("SET GLOBAL wsrep_provider_options = 'socket.ssl_reload=1'");
}

/** The server takes only the last `wsrep_provider_options`, so the user's are repeated before those for TLS. */
export function encryptingProviderOptions(configuration: string): string {
  let forServer = true;
  let users = "";
  for (const line of configuration.split("\n").map((text) => text.trim())) {
    const section = /^\[([^\]]*)\]/.exec(line)?.[1];
    if (section !== undefined) forServer = /^(mysqld|mariadbd?|server|galera)(-[\d.]+)?$/i.test(section.trim());
    const value = /^(?:loose[-_])?wsrep[-_]provider[-_]options\s*=\s*(?:"([^"]*)"|'([^']*)'|([^#]*))/i.exec(line);
    if (value && forServer) users = value[1] ?? value[2] ?? value[3] ?? "";
  }
  const kept = users
    .split(";")
    .map((option) => option.trim())
    .filter((option) => option && !/^socket\.(ssl|ssl_ca|ssl_cert|ssl_key|dynamic)\s*=/.test(option));
  const { ca, cert, key } = tlsPaths("cluster");
  const ours = ["socket.ssl=yes", `socket.ssl_ca=${ca}`, `socket.ssl_cert=${cert}`, `socket.ssl_key=${key}`];
  return [...kept, ...ours].join(";");
}

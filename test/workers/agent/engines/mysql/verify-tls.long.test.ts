import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { readShown } from "../../../../../shared/engines/mysql/greeting.ts";
import type { SecretRef } from "../../../../../shared/kube/secret-ref.ts";
import type { CopyRequest } from "../../../../../workers/agent/engines/mysql/copy/engine.ts";
import { engineFor } from "../../../../../workers/agent/engines/mysql/copy/engines.ts";
import { xtrabackupTls } from "../../../../../workers/agent/engines/mysql/copy/tls-options.ts";
import { mysqlEngine } from "../../../../../workers/agent/engines/mysql/mysql-engine.ts";
import { findInstallation } from "../../../../../workers/agent/engines/mysql/server/installation.ts";
import { connect, type Session } from "../../../../../workers/agent/engines/mysql/server/session.ts";
import { accountsFile } from "../../../../../workers/agent/galera/start/server-files.ts";
import type { Bundle } from "../../../../../workers/agent/protocol/member-settings.ts";
import { readLiveEnds } from "../../../../../workers/agent/restore/live-end.ts";
import { readTargetLayout } from "../../../../../workers/agent/restore/target-layout.ts";
import { issueAuthority, issueCertificate } from "../../../../../workers/hosts/pxc/tls/issue.ts";
import { engineRig } from "../../galera/engine-rig.ts";

const PASSWORD = "Roots-passw0rd";
const DAY = 86_400_000;
const [ours, other] = await Promise.all(["ours", "other"].map((name) => issueAuthority(name, DAY, Date.now())));

function issue(dnsNames: string[]) {
  const request = { commonName: "db-pxc", dnsNames, ipAddresses: [], validityMs: DAY, authorityValidityMs: DAY };
  return issueCertificate(ours, request, Date.now());
}

async function member(family: "mysql" | "mariadb") {
  const rig = await engineRig(family);
  const { program, args } = rig.flavour.initialise(rig.dataDir);
  await execa(program, args);
  const accounts = accountsFile(rig.settings(""), { root: PASSWORD }).replace(/^.*wsrep_on.*$/m, "");
  /** Without a bundle it has no TLS, or with `usual` what it has by default. */
  async function start(bundle?: Bundle, usual = false) {
    const lines = Object.entries(bundle ?? {}).map(([part, pem]) => {
      writeFileSync(join(rig.folder, `${part}.pem`), pem);
      return `ssl_${part}=${join(rig.folder, `${part}.pem`)}`;
    });
    const noTls = family === "mysql" ? "tls_version=" : "skip_ssl";
    const server = await rig.start(bundle || usual ? lines.join("\n") : noTls, accounts, PASSWORD);
    // In lower case, the name would make a client program look for a Unix socket.
    return { ...server, address: { host: "LocalHost", port: server.port } };
  }
  return { ...rig, start };
}

/** `authority` is what the Secret holds, or null where it has gone. */
function signIn(address: CopyRequest["address"], authority?: string | null) {
  const ref = (secretKey: string): SecretRef => ({ secretName: "db", secretKey, optional: true });
  const access = { members: [], password: ref("root"), authority: authority === undefined ? undefined : ref("ca") };
  return connect(address, access, async ({ secretKey }) =>
    secretKey === "root" ? PASSWORD : (authority ?? undefined),
  );
}

const cipherOf = async (session: Session) =>
  (await session.query("SHOW STATUS LIKE 'Ssl_cipher'").finally(() => session.destroy()))[0]?.Value;
const refusal = (text: string) => ({ reason: "CertificateRefused", message: expect.stringContaining(text) });

test("a task signs in only to a member that its authority vouches for, and so would XtraBackup", async () => {
  const rig = await member("mysql");
  /** XtraBackup takes these options from MySQL's client library. */
  const client = async ({ address }: { address: CopyRequest["address"] }, session: Session, authority?: string) => {
    const { args } = await xtrabackupTls({ address, session, authority }, rig.folder);
    const login = ["--no-defaults", "--host=127.0.0.1", `--port=${address.port}`, "--user=root"];
    return execa("mysql", [...login, ...args, "--execute=DO 1"], { env: { MYSQL_PWD: PASSWORD } });
  };
  const secure = await rig.start(await issue(["elsewhere"]));
  const session = await signIn(secure.address, ours.cert);
  await client(secure, session, ours.cert);
  await expect(client(secure, session, other.cert)).rejects.toThrow("certificate verify failed");
  expect(await cipherOf(await signIn(secure.address, other.cert + ours.cert))).not.toBe("");
  expect(await cipherOf(await signIn(secure.address))).not.toBe("");
  await expect(signIn(secure.address, other.cert)).rejects.toMatchObject(refusal("does not vouch for"));
  await expect(signIn(secure.address, null)).rejects.toMatchObject(refusal('there is no key "ca"'));
  // A restore shrugs off a database that is down, but not one that serves on unseen.
  const ref = (secretKey: string): SecretRef => ({ secretName: "db", secretKey });
  const target = { members: [secure.address], password: ref("root"), authority: ref("ca") };
  const context = { engine: mysqlEngine, readSecret: async () => other.cert, report() {} } as never;
  await expect(readLiveEnds({ serving: [target] } as never, context)).rejects.toMatchObject(refusal("does not vouch"));
  await expect(readTargetLayout({ target }, context)).rejects.toMatchObject(refusal("does not vouch"));
  const sawTls = { certificate: session.certificate } as Session;
  session.destroy();
  await secure.stop();

  const plain = await rig.start();
  await expect(signIn(plain.address, ours.cert)).rejects.toMatchObject(refusal("offers no TLS"));
  for (const authority of [ours.cert, undefined])
    await expect(client(plain, sawTls, authority)).rejects.toThrow("SSL is required");
  expect(await cipherOf(await signIn(plain.address))).toBe("");
});

test.each([
  ["names the member", "localhost"],
  ["does not name the member", "elsewhere"],
])("mariadb-backup checks a certificate that %s, and never goes on without TLS", async (_, name) => {
  const rig = await member("mariadb");
  const installation = await findInstallation();
  const secure = await rig.start(await issue([name]));
  const signedIn = await signIn(secure.address, ours.cert);
  const { certificate } = signedIn;
  signedIn.destroy();
  /** The task has seen the right certificate, and the program then meets this server. */
  async function backUp({ address, session }: typeof secure, authority: string) {
    let bytes = 0;
    await engineFor(installation).copy({
      address,
      session: Object.create(session, { certificate: { value: certificate } }),
      authority,
      password: PASSWORD,
      dataDir: rig.dataDir,
      extraArgs: [],
      signal: new AbortController().signal,
      async upload(chunks: AsyncIterable<Uint8Array>) {
        for await (const chunk of chunks) bytes += chunk.length;
      },
      async releaseMember() {},
    } as unknown as CopyRequest);
    return bytes;
  }

  expect(await backUp(secure, ours.cert)).toBeGreaterThan(1_000_000);
  await expect(backUp(secure, other.cert)).rejects.toThrow(/TLS|SSL/);
  await secure.stop();
  await expect(backUp(await rig.start(), ours.cert)).rejects.toThrow("Failed to connect");
});

test("a server with its own certificate is told from another, which is not sent the password", async () => {
  const [real, impostor] = await Promise.all([0, 1].map(async () => (await member("mysql")).start(undefined, true)));
  const shown = await readShown(real.address, AbortSignal.timeout(60_000));
  expect(await cipherOf(await signIn({ ...real.address, shown }))).not.toBe("");

  const attempts = "SELECT SUM(total_connections) FROM performance_schema.users WHERE user = 'root'";
  const before = await impostor.session.value(attempts);
  await expect(signIn({ ...impostor.address, name: "db-0", shown })).rejects.toMatchObject(
    refusal("lacks the certificate that pod db-0 showed"),
  );
  // Whoever passes for a MariaDB without TLS can ask for the password under a key of its own.
  await impostor.session.query("FLUSH PRIVILEGES");
  await expect(signIn({ ...impostor.address, shown: { withoutTls: "mariadb" } })).rejects.toThrow(/public key/i);
  await expect(signIn({ ...impostor.address, shown: { unknown: "No look.", lasting: true } })).rejects.toMatchObject(
    refusal("No look."),
  );
  expect(await impostor.session.value(attempts)).toBe(before);
});

test.each(["mysql", "mariadb"] as const)("%s shows that it has no TLS, and is signed in to without", async (family) => {
  const { address } = await (await member(family)).start();
  const shown = await readShown(address, AbortSignal.timeout(60_000));
  expect(shown).toEqual({ withoutTls: family });
  expect(await cipherOf(await signIn({ ...address, shown }))).toBe("");
});

test("a certificate that comes without its signer names no authority", async () => {
  const { cert, key } = await issue(["db"]);
  const { address } = await (await member("mariadb")).start({ cert, key } as Bundle);
  await expect(readShown(address, AbortSignal.timeout(60_000))).rejects.toMatchObject({ reason: "AuthorityUnknown" });
});

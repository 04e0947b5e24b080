import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { stringify } from "yaml";
import { type Home, writePrivateFile } from "./home.ts";
import { LOOPBACK } from "./ports.ts";
import type { ServerState } from "./server-state.ts";

/** Writes the servers' configuration. Credentials go here and not in arguments, which every user can read. */
export async function writeServerFiles(home: Home, serversBin: string, state: ServerState): Promise<void> {
  const write = (name: string, text: string): void => writePrivateFile(join(home.servers, name), text);
  if (!existsSync(join(home.servers, "tls.crt"))) write("tls.crt", await createCertificate(home, serversBin));
  write("tokens.csv", `${state.kubeToken},admin,admin,"system:masters"\n`);
  write("kubeconfig", kubeconfig(state, readFileSync(join(home.servers, "tls.crt"))));
  write("valkey.conf", valkeyConfig(state));
  mkdirSync(join(home.servers, "azurite"), { recursive: true });
}

/** One self-signed certificate is etcd's, the API server's, and the authority that their clients trust. */
async function createCertificate(home: Home, serversBin: string): Promise<string> {
  const openssl = (...args: string[]): Promise<{ stdout: string }> =>
    execa(join(serversBin, "openssl"), args, { cwd: home.servers, extendEnv: false, env: {} });
  // The API server opens some hundred connections to etcd at each start. With an RSA key they take seconds.
  await openssl("ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", "tls.key");
  const names = ["-subj", "/CN=refloat", "-addext", `subjectAltName=IP:${LOOPBACK}`];
  const { stdout } = await openssl("req", "-x509", "-days", "3650", "-key", "tls.key", ...names);
  return `${stdout}\n`;
}

function kubeconfig({ ports, kubeToken }: ServerState, certificate: Buffer): string {
  const name = "refloat";
  const server = `https://${LOOPBACK}:${ports.kube}`;
  return stringify({
    apiVersion: "v1",
    kind: "Config",
    "current-context": name,
    clusters: [{ name, cluster: { server, "certificate-authority-data": certificate.toString("base64") } }],
    users: [{ name, user: { token: kubeToken } }],
    contexts: [{ name, context: { cluster: name, user: name, namespace: "default" } }],
  });
}

// Nothing is saved: the queues are rebuilt from the objects.
function valkeyConfig({ ports, valkeyPassword }: ServerState): string {
  return `bind ${LOOPBACK}
port ${ports.valkey}
requirepass ${valkeyPassword}
maxmemory-policy noeviction
databases 256
save ""
`;
}

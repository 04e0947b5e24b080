import { expect, test } from "vitest";
import { stringify } from "yaml";
import { readKubeconfig } from "../../../../shared/kube/remote/kubeconfig.ts";

const TOKEN = "do-not-show";

function kubeconfig({ cluster = {}, user = {}, top = {} }) {
  return stringify({
    "current-context": "b",
    contexts: ["a", "b"].map((name) => ({ name, context: { cluster: name, user: name } })),
    clusters: [
      { name: "a", cluster: { server: "https://127.0.0.1:1" } },
      { name: "b", cluster: { server: "https://127.0.0.1:2/", "certificate-authority-data": "Y2E=", ...cluster } },
    ],
    users: [
      { name: "a", user: { exec: { command: "unused" } } },
      { name: "b", user: { token: TOKEN, ...user } },
    ],
    ...top,
  });
}

test("takes the current context's server and credentials", () => {
  expect(readKubeconfig(kubeconfig({}), "a Secret")).toMatchObject({
    cluster: { server: "https://127.0.0.1:2", caData: "Y2E=", skipTLSVerify: false },
    user: { token: TOKEN },
  });
});

test.each([
  ["uses exec", kubeconfig({ user: { exec: { command: "login" } } })],
  ["uses auth-provider", kubeconfig({ user: { "auth-provider": { name: "oidc" } } })],
  ["uses tokenFile", kubeconfig({ user: { tokenFile: "token" } })],
  ["uses token-file", kubeconfig({ user: { "token-file": "token" } })],
  ["uses client-certificate", kubeconfig({ user: { "client-certificate": "tls.crt" } })],
  ["uses client-key", kubeconfig({ user: { "client-key": "tls.key" } })],
  ["uses certificate-authority", kubeconfig({ cluster: { "certificate-authority": "ca.crt" } })],
  ["not a plain https address", kubeconfig({ cluster: { server: "http://127.0.0.1:2" } })],
  ["not a plain https address", kubeconfig({ cluster: { server: `https://me:${TOKEN}@127.0.0.1:2` } })],
  ["not a plain https address", kubeconfig({ cluster: { server: "https://127.0.0.1:2/other?" } })],
  ["has no current context", kubeconfig({ top: { "current-context": "c" } })],
  ["has no current context", kubeconfig({ top: { "current-context": "" } })],
  ["has no valid clusters.1.cluster.server", kubeconfig({ cluster: { server: 7 } })],
  ["is not a YAML object", `users: [{token: ${TOKEN}`],
])("refuses a kubeconfig with the words '%s', and never quotes it", (words, text) => {
  const read = () => readKubeconfig(text, 'Secret "prod"');
  expect(read).toThrow(new RegExp(`^The kubeconfig in Secret "prod" .*${words}`));
  expect(read).not.toThrow(TOKEN);
});

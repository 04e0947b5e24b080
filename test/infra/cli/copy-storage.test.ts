import { rootCertificates } from "node:tls";
import { expect, test } from "vitest";
import { copyStorage } from "../../../infra/cli/bucket/copy-storage.ts";
import { checkSecrets } from "../../../shared/database/lookup.ts";

const OWN = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----";
const copy = (bundle: string, endpointUrl = "https://minio") =>
  copyStorage(
    { type: "s3", s3: { bucket: "b", endpointUrl, caBundle: { name: "ca", key: "pem" } } },
    async () => bundle,
    { namespace: "shop", name: "copy" },
  );

test("a Secret's key that no task could be started with is refused by name", async () => {
  const kube = { get: async () => ({ data: { pem: btoa(OWN.repeat(3000)) } }) };
  await expect(checkSecrets(kube, "shop", { caBundle: { secretName: "ca", secretKey: "pem" } })).rejects.toThrow(
    'Key "pem" of Secret "ca" is over 127 KiB',
  );
});

test("of a whole system's CA bundle, which no task could be started with, only the private authority is copied", async () => {
  const system = rootCertificates.join("\n# Next\n").replaceAll("\n", "\r\n");
  expect((await copy(`${system}\n${OWN}`)).secret?.stringData).toEqual({ "ca.crt": OWN });
  expect((await copy(system)).block.s3?.caBundle).toBeUndefined();
  expect((await copy(OWN, "http://minio")).secret).toBeUndefined();
  await expect(copy(OWN.repeat(3000))).rejects.toThrow("Keep only the storage's own authority");
});

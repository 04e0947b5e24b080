import { mkdirSync, mkdtempSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { currentBuild } from "../../../infra/bootstrap/build.mjs";
import { shellIn } from "../../support/shell.ts";
import { AZURE, kubeconfigOf, NODE_ADDRESS, S3 } from "./node/layout.ts";
import { node } from "./test-node.ts";

/** A shell with the shipped `refloat`, the node's kubeconfig and the buckets' credentials. Remove its `home` afterwards. */
export async function userShell(variables: Record<string, string> = {}) {
  const home = mkdtempSync(join(tmpdir(), "refloat-user-"));
  mkdirSync(join(home, "bin"));
  symlinkSync(join(await currentBuild(), "refloat.mjs"), join(home, "bin", "refloat"));
  const shell = shellIn(home, {
    KUBECONFIG: kubeconfigOf(node.dir),
    AWS_EC2_METADATA_DISABLED: "true",
    AWS_ACCESS_KEY_ID: S3.accessKeyId,
    AWS_SECRET_ACCESS_KEY: S3.secretAccessKey,
    AWS_ENDPOINT_URL: `http://${NODE_ADDRESS}:${S3.port}`,
    AWS_REGION: "us-east-1",
    AZURE_STORAGE_CONNECTION_STRING: `AccountName=${AZURE.account};AccountKey=${AZURE.key};BlobEndpoint=http://${NODE_ADDRESS}:${AZURE.port}/${AZURE.account}`,
    ...variables,
  });
  return { ...shell, home };
}

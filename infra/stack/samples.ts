import { parse } from "yaml";
import type { Database } from "../../shared/database/database.ts";
import { messageOf } from "../../shared/errors.ts";
import { isConflict, type Kind, type KubeClient } from "../../shared/kube/kube-client.ts";
import { OPERATION } from "../../shared/resources/annotations.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { membersOf } from "../../workers/hosts/host-of.ts";
import type { Hosts } from "../../workers/hosts/hosts.ts";
import { connectMysql, connectPostgres } from "../connect/database-connection.ts";
import { findDatabases, findLogin } from "../connect/database-login.ts";
import cluster1 from "../samples/cluster1.yaml";
import hippo from "../samples/hippo.yaml";
import hippoPolicy from "../samples/hippo-policy.yaml";
import type { ServerAccess } from "./server-state.ts";

export const SAMPLE_NAMESPACE = "default";
export const SAMPLE_BUCKET = "backups";

const SAMPLES: [Kind, string][] = [
  [pxcClusterKind, cluster1],
  [postgresClusterKind, hippo],
  [backupPolicyKind, hippoPolicy],
];

export async function createSamples(kube: KubeClient, { s3, azure }: ServerAccess): Promise<void> {
  for (const [kind, text] of SAMPLES) {
    const filled = text.replaceAll("$S3_ENDPOINT", s3.endpointUrl).replaceAll("$AZURE_ENDPOINT", azure.endpointUrl);
    await kube.create(kind, parse(filled)).catch((error: unknown) => {
      if (!isConflict(error)) throw error;
    });
  }
}

/** Why the sample databases are not ready: nothing once they answer. One that its user stopped or deleted is left out. */
export async function sampleProblems(kube: KubeClient, hosts: Hosts): Promise<string[]> {
  const found = await Promise.all(
    ["cluster1", "hippo"].map((name) => findDatabases(kube, { namespace: SAMPLE_NAMESPACE, name })),
  );
  const checks = found.flat().map((database) => checkAnswers(kube, hosts, database));
  return (await Promise.allSettled(checks)).flatMap((check) =>
    check.status === "rejected" ? [messageOf(check.reason)] : [],
  );
}

async function checkAnswers(kube: KubeClient, hosts: Hosts, database: Database): Promise<void> {
  const { name, annotations } = database.metadata;
  if ((await membersOf({ kube, hosts }, database)).wanted === 0 && !annotations?.[OPERATION]) return;
  const login = await findLogin(kube, hosts, database);
  const connection = database.family === "mysql" ? await connectMysql(login) : await connectPostgres(login);
  await connection.end();
  if (database.status.state !== "ready") throw new Error(`${name} answers, but its status does not say so yet.`);
}

import { randomUUID } from "node:crypto";
import { pino } from "pino";
import { messageOf } from "../../../shared/errors.ts";
import { isForbidden, type KubeObject } from "../../../shared/kube/kube-client.ts";
import { RedisLink } from "../../../shared/queue/redis-link.ts";
import { crdKind } from "../../../shared/resources/crds.ts";
import { OWN_VERSION } from "../../../shared/resources/fields.ts";
import { OPERATION_KINDS } from "../../../shared/resources/operations/operation-kinds.ts";
import { backupPolicyKind } from "../../../shared/resources/policy/backup-policy.ts";
import { deploymentKind } from "../../../shared/resources/workloads.ts";
import { readSettings } from "../../../shared/settings.ts";
import type { Session } from "../session.ts";
import { type Check, check, type Finding, failed, ok, skipped } from "./check.ts";
import { tryAccountRights } from "./rights.ts";

/** One of the chart's Deployments. */
interface Component extends KubeObject {
  spec: { replicas: number; template?: { spec?: { serviceAccountName?: string } } };
  status?: { readyReplicas?: number };
}

const ANSWER_MS = 5000;

/** The CRDs, Refloat's own processes and their rights, and Redis. */
export async function checkInstallation(session: Session, env: NodeJS.ProcessEnv): Promise<Check[]> {
  const checks = [await check("CRDs", () => unlessDenied(findCrds(session)))];
  let components: Component[] | undefined;
  if (env.REFLOAT_PLATFORM !== "local") components = await findComponents(session);
  if (components?.length === 0) {
    const mend = "Install the Helm chart, or choose its cluster with --context.";
    checks.push({ name: "Refloat", ...failed(`No Deployment of Refloat was found. ${mend}`) });
  }
  for (const component of components ?? []) {
    const role = roleOf(component) as "functions" | "worker";
    const { namespace, name } = component.metadata;
    const account = { namespace, name: component.spec.template?.spec?.serviceAccountName ?? "default" };
    checks.push({ name: `Deployment ${name}`, ...judgeComponent(component) });
    checks.push(await check(`RBAC of the ${role}`, () => unlessDenied(tryAccountRights(session, role, account))));
  }
  if (env.REFLOAT_URL) checks.push(await check("functions", () => askFunctions(env.REFLOAT_URL ?? "")));
  return [...checks, await check("Redis", () => tryRedis(env, components))];
}

async function findCrds({ kube }: Session): Promise<Finding> {
  const own = [backupPolicyKind, ...OPERATION_KINDS.filter(({ apiVersion }) => apiVersion === OWN_VERSION)];
  const names = own.map(({ plural }) => `${plural}.refloat.dev`);
  const found = await Promise.all(names.map((name) => kube.get(crdKind, { namespace: "", name })));
  const missing = names.filter((_, at) => !found[at]);
  if (missing.length === 0) return ok("Refloat's kinds are installed.");
  return failed(`These are missing: ${missing.join(", ")}. Install or upgrade the Helm chart.`);
}

/** Undefined where the user may not look. Of several releases, those in this namespace count. */
async function findComponents({ kube, namespace }: Session): Promise<Component[] | undefined> {
  const labelSelector = "app.kubernetes.io/name=refloat,app.kubernetes.io/component in (functions,worker)";
  try {
    const near = await kube.list(deploymentKind, { namespace, labelSelector });
    return (near.length > 0 ? near : await kube.list(deploymentKind, { labelSelector })) as Component[];
  } catch (error) {
    if (isForbidden(error)) return undefined;
    throw error;
  }
}

function roleOf({ metadata }: Component): string | undefined {
  return metadata.labels?.["app.kubernetes.io/component"];
}

function judgeComponent(component: Component): Finding {
  const { metadata, spec, status } = component;
  const ready = status?.readyReplicas ?? 0;
  if (ready > 0) return ok(`${ready} of ${spec.replicas} ready.`);
  if (spec.replicas === 0 && roleOf(component) === "worker")
    return skipped("It is scaled to zero, so a scaler must start it.");
  if (spec.replicas === 0)
    return failed("It is scaled to zero, so nothing is queued. Set functions.replicas to 1 or more.");
  return failed(
    `No pod is ready. \`kubectl logs -n ${metadata.namespace} deployment/${metadata.name}\` names the cause.`,
  );
}

async function askFunctions(url: string): Promise<Finding> {
  try {
    const answer = await fetch(`${url.replace(/\/$/, "")}/readyz`, { signal: AbortSignal.timeout(ANSWER_MS) });
    return answer.ok ? ok("It is ready.") : failed(`It is not ready: ${(await answer.text()).trim().slice(0, 500)}`);
  } catch (error) {
    const cause = messageOf((error as Error).cause ?? error);
    return failed(`REFLOAT_URL does not answer: ${cause}. Start \`refloat functions\`, or correct the variable.`);
  }
}

async function tryRedis(env: NodeJS.ProcessEnv, components: Component[] = []): Promise<Finding> {
  const { redis, queuePrefix } = readSettings(env);
  if (!redis) {
    if (components.some((one) => roleOf(one) === "worker" && one.status?.readyReplicas))
      return ok("A worker is ready, which it is only while Redis answers.");
    return skipped("No ready worker vouches for it. Set REFLOAT_REDIS_URL to try it from here.");
  }
  const link = new RedisLink(redis, pino({ enabled: false }));
  try {
    await link.settled();
    const problem = link.problem();
    if (problem) return failed(`${problem}. Start it, or correct REFLOAT_REDIS_URL and REFLOAT_REDIS_PASSWORD.`);
    await link.client.set(`${queuePrefix}:doctor:${randomUUID()}`, "", "PX", ANSWER_MS);
    return ok("It answers, and takes a write.");
  } catch (error) {
    return failed(`It refuses a write: ${messageOf(error)} Point REFLOAT_REDIS_URL at a primary that has free memory.`);
  } finally {
    link.close();
  }
}

export function unlessDenied(finding: Promise<Finding>): Promise<Finding> {
  return finding.catch((error) =>
    isForbidden(error) ? skipped(`You may not look: ${messageOf(error)}`) : Promise.reject(error),
  );
}

import { parse } from "yaml";
import type { Kind, KubeObject } from "../../../shared/kube/kube-client.ts";
import { mapAll } from "../../../shared/storage/map-in-order.ts";
import functionsRules from "../../chart/rules/functions.yaml";
import workerRules from "../../chart/rules/worker.yaml";
import type { Session } from "../session.ts";
import { type Finding, failed, ok, warning } from "./check.ts";

export interface Rule {
  apiGroups: string[];
  resources: string[];
  verbs: string[];
}

interface Review extends KubeObject {
  status?: { allowed?: boolean };
}

const reviewKind = (kind: string): Kind<Review> => ({
  apiVersion: "authorization.k8s.io/v1",
  kind,
  plural: `${kind.toLowerCase()}s`,
});

/** What the commands of this program need. */
const USER_RULES: Rule[] = [
  {
    apiGroups: ["pxc.percona.com"],
    resources: ["perconaxtradbclusters", "perconaxtradbclusterbackups", "perconaxtradbclusterrestores"],
    verbs: ["get", "list"],
  },
  {
    apiGroups: ["postgres-operator.crunchydata.com"],
    resources: ["postgresclusters", "pgupgrades"],
    verbs: ["get", "list"],
  },
  { apiGroups: ["postgres-operator.crunchydata.com"], resources: ["postgresclusters"], verbs: ["patch"] },
  {
    apiGroups: ["refloat.dev"],
    resources: ["backups", "restores", "upgrades", "drills", "undos", "previews"],
    verbs: ["get", "list", "create"],
  },
  { apiGroups: ["refloat.dev"], resources: ["previews"], verbs: ["delete"] },
  { apiGroups: [""], resources: ["pods/portforward"], verbs: ["get", "create"] },
  { apiGroups: ["refloat.dev"], resources: ["backuppolicies"], verbs: ["list"] },
  { apiGroups: [""], resources: ["secrets", "pods/log"], verbs: ["get"] },
  { apiGroups: [""], resources: ["events", "pods"], verbs: ["list"] },
];

export async function tryOwnRights(session: Session): Promise<Finding> {
  const missing = await denied(session, USER_RULES);
  if (!missing) return ok(`You may use every command in namespace ${session.namespace}.`);
  return warning(`In namespace ${session.namespace} you may not: ${missing}. Ask for a Role that allows these.`);
}

/** Whether one of Refloat's own accounts may do in this namespace all that the chart grants it. */
export async function tryAccountRights(
  session: Session,
  component: "functions" | "worker",
  account: { namespace: string; name: string },
): Promise<Finding> {
  const user = `system:serviceaccount:${account.namespace}:${account.name}`;
  const groups = ["system:authenticated", "system:serviceaccounts", `system:serviceaccounts:${account.namespace}`];
  const missing = await denied(session, parse(component === "worker" ? workerRules : functionsRules), { user, groups });
  if (!missing) return ok(`${account.name} has its rights in namespace ${session.namespace}.`);
  const mend = `Upgrade the Helm release, with ${session.namespace} in watch.namespaces or with watch.clusterWide=true.`;
  return failed(`In namespace ${session.namespace}, ${account.name} may not: ${missing}. ${mend}`);
}

/** Such as `create backups, get secrets`. Empty if all is allowed. */
export async function denied({ kube, namespace }: Session, rules: Rule[], subject?: object): Promise<string> {
  const needs = rules.flatMap(({ apiGroups, resources, verbs }) =>
    apiGroups.flatMap((group) => resources.flatMap((path) => verbs.map((verb) => ({ group, path, verb })))),
  );
  const answers = await mapAll(needs, { limit: 8 }, async ({ group, path, verb }) => {
    const [resource, subresource] = path.split("/");
    const review = await kube.create(reviewKind(subject ? "LocalSubjectAccessReview" : "SelfSubjectAccessReview"), {
      metadata: { name: "", ...(subject && { namespace }) },
      spec: { ...subject, resourceAttributes: { namespace, group, resource, subresource, verb } },
    });
    return review.status?.allowed ? [] : [`${verb} ${path}`];
  });
  const all = answers.flat();
  return all.slice(0, 12).join(", ") + (all.length > 12 ? ` and ${all.length - 12} more` : "");
}

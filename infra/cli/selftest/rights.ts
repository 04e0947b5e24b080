import { KubeError } from "../../../shared/kube/kube-client.ts";
import { denied, type Rule } from "../doctor/rights.ts";
import type { Session } from "../session.ts";
import type { Plan } from "./plan.ts";

const ALL = ["get", "list", "create", "patch", "delete"];

const EVERYWHERE: Rule[] = [
  { apiGroups: ["pxc.percona.com"], resources: ["perconaxtradbclusters"], verbs: ALL },
  {
    apiGroups: ["pxc.percona.com"],
    resources: ["perconaxtradbclusterbackups", "perconaxtradbclusterrestores"],
    verbs: ["list"],
  },
  { apiGroups: ["refloat.dev"], resources: ["backups", "restores", "backuppolicies"], verbs: ALL },
  { apiGroups: [""], resources: ["secrets", "configmaps"], verbs: ["get", "list", "create", "delete"] },
  { apiGroups: [""], resources: ["persistentvolumeclaims", "pods"], verbs: ["list", "delete"] },
  { apiGroups: [""], resources: ["pods", "pods/log"], verbs: ["get"] },
  { apiGroups: [""], resources: ["pods/portforward"], verbs: ["get", "create"] },
  { apiGroups: [""], resources: ["events"], verbs: ["list"] },
  { apiGroups: ["apps"], resources: ["statefulsets"], verbs: ["get"] },
  { apiGroups: ["apps"], resources: ["deployments"], verbs: ["get", "delete"] },
  { apiGroups: ["batch"], resources: ["jobs"], verbs: ["get", "list", "create", "delete"] },
  { apiGroups: ["coordination.k8s.io"], resources: ["leases"], verbs: ["list", "delete"] },
];

const FOR_A_NAMESPACE: Rule[] = [
  { apiGroups: [""], resources: ["namespaces"], verbs: ["get", "create", "delete"] },
  { apiGroups: [""], resources: ["serviceaccounts", "services", "pods"], verbs: ["create"] },
  { apiGroups: ["rbac.authorization.k8s.io"], resources: ["roles", "rolebindings"], verbs: ["create"] },
];

/** Rights are checked first, so that nobody creates what they could not remove. */
export async function demandRights(session: Session, { id: { namespace }, refuge }: Plan): Promise<void> {
  const missing = await denied({ ...session, namespace }, refuge ? [...FOR_A_NAMESPACE, ...EVERYWHERE] : EVERYWHERE);
  if (!missing) return;
  const mend = `Ask an administrator of the ${refuge ? "Kubernetes cluster" : "namespace"} to run the selftest.`;
  throw new KubeError(403, `In namespace ${namespace} you may not: ${missing}. ${mend} Nothing was changed.`);
}

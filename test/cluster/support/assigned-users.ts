import { poll } from "../../../infra/stack/poll.ts";
import type { Kind } from "../../../shared/kube/kube-client.ts";
import { namespaceKind } from "../../../shared/resources/core.ts";
import { podKind } from "./pods.ts";
import { kube } from "./test-node.ts";

/** No image has a passwd entry for it. */
export const ASSIGNED_USER = 1_000_680_000;
const LEVEL = "s0:c26,c15";
const NAME = "assigned-users";

const kindOf = (version: string, kind: string): Kind => ({
  apiVersion: `admissionregistration.k8s.io/${version}`,
  kind,
  plural: `${kind.toLowerCase().replace(/y$/, "ie")}s`,
});

const matchConstraints = {
  namespaceSelector: { matchLabels: { [NAME]: "true" } },
  resourceRules: [{ apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: ["pods"] }],
};

const ASSIGN = `Object{spec: Object.spec{securityContext: Object.spec.securityContext{
  runAsUser: object.spec.?securityContext.?runAsUser.orValue(${ASSIGNED_USER}),
  fsGroup: object.spec.?securityContext.?fsGroup.orValue(${ASSIGNED_USER}),
  seLinuxOptions: Object.spec.securityContext.seLinuxOptions{
    level: object.spec.?securityContext.?seLinuxOptions.?level.orValue("${LEVEL}")}}}}`;

const IS_ASSIGNED = `object.spec.securityContext.fsGroup == ${ASSIGNED_USER} &&
  ([object.spec] + object.spec.containers + object.spec.?initContainers.orValue([])).all(it,
    it.?securityContext.?runAsUser.orValue(${ASSIGNED_USER}) == ${ASSIGNED_USER} &&
    it.?securityContext.?seLinuxOptions.?level.orValue("${LEVEL}") == "${LEVEL}")`;

/**
 * Makes a namespace enforce the `restricted` Pod Security Standard, and stands in for OpenShift's `restricted-v2`:
 * a pod gets the namespace's user, `fsGroup` and SELinux level, and one that names another is refused.
 */
export async function assignUsers(namespace: string): Promise<void> {
  const metadata = { name: NAME };
  const mutations = [{ patchType: "ApplyConfiguration", applyConfiguration: { expression: ASSIGN } }];
  const validations = [{ expression: IS_ASSIGNED, message: "the namespace assigns the user, fsGroup and level" }];
  await kube.apply(kindOf("v1beta1", "MutatingAdmissionPolicy"), {
    metadata,
    spec: { matchConstraints, mutations, reinvocationPolicy: "Never" },
  });
  await kube.apply(kindOf("v1beta1", "MutatingAdmissionPolicyBinding"), { metadata, spec: { policyName: NAME } });
  await kube.apply(kindOf("v1", "ValidatingAdmissionPolicy"), { metadata, spec: { matchConstraints, validations } });
  await kube.apply(kindOf("v1", "ValidatingAdmissionPolicyBinding"), {
    metadata,
    spec: { policyName: NAME, validationActions: ["Deny"] },
  });
  const labels = { [NAME]: "true", "pod-security.kubernetes.io/enforce": "restricted" };
  await kube.patch(namespaceKind, { namespace: "", name: namespace }, { metadata: { labels } });

  const answerTo = (more: object): Promise<string> => {
    const own = { allowPrivilegeEscalation: false, capabilities: { drop: ["ALL"] } };
    const securityContext = { runAsNonRoot: true, seccompProfile: { type: "RuntimeDefault" }, ...more };
    const spec = { securityContext, containers: [{ name: "a", image: "a", securityContext: own }] };
    return kube.dryRunCreate(podKind, { metadata: { namespace, name: "a" }, spec }).then(() => "admitted", String);
  };
  await poll("the namespace's rules to hold", async () => {
    const answers = await Promise.all([{}, { runAsUser: 1001 }, { runAsNonRoot: undefined }].map(answerTo));
    if (/^admitted,.*assigns the user.*,.*violates PodSecurity/s.test(answers.join())) return true;
    throw new Error(answers.join("\n"));
  });
}

interface Affinity {
  nodeAffinity?: { preferredDuringSchedulingIgnoredDuringExecution?: object[] };
}

/** Only a preference, since a pod on an unhealthy Node is still better than one that cannot be scheduled. */
export function avoidingNodes(affinity: Affinity | undefined, nodes: readonly string[]): object | undefined {
  if (nodes.length === 0) return affinity;
  // A requirement on a field takes exactly one value.
  const matchFields = nodes.map((node) => ({ key: "metadata.name", operator: "NotIn", values: [node] }));
  const { preferredDuringSchedulingIgnoredDuringExecution: preferred = [], ...rest } = affinity?.nodeAffinity ?? {};
  const preferences = [...preferred, { weight: 100, preference: { matchFields } }];
  return { ...affinity, nodeAffinity: { ...rest, preferredDuringSchedulingIgnoredDuringExecution: preferences } };
}

import { Refusal } from "../../../shared/errors.ts";
import { CLUSTER_NAME_LABEL, type HealthCheckSpec } from "../../../shared/resources/fleet/cluster-api.ts";

export type Selects = (labels: Record<string, string>) => boolean;

type Expression = NonNullable<NonNullable<HealthCheckSpec["selector"]>["matchExpressions"]>[number];

export function readSelector({ selector = {}, clusterName }: HealthCheckSpec): Selects {
  const { matchLabels = {}, matchExpressions = [] } = selector;
  const named = matchLabels[CLUSTER_NAME_LABEL];
  if (named !== undefined && named !== clusterName) {
    const message = `spec.selector names the cluster "${named}", but spec.clusterName is "${clusterName}". Make them agree.`;
    throw new Refusal("InvalidSpec", message);
  }
  const tests = [
    ...Object.entries(matchLabels).map(([key, value]) => readExpression({ key, operator: "In", values: [value] }, 0)),
    ...matchExpressions.map(readExpression),
  ];
  if (tests.length === 0) {
    const mend = `To check every Machine, match the label ${CLUSTER_NAME_LABEL}.`;
    throw new Refusal("InvalidSpec", `spec.selector is empty. ${mend}`);
  }
  return (labels) => tests.every((test) => test(labels));
}

function readExpression({ key, operator, values = [] }: Expression, index: number): Selects {
  if (key && values.length > 0 && (operator === "In" || operator === "NotIn"))
    return (labels) => values.some((value) => labels[key] === value) === (operator === "In");
  if (key && values.length === 0 && (operator === "Exists" || operator === "DoesNotExist"))
    return (labels) => Object.hasOwn(labels, key) === (operator === "Exists");
  const mend = "Give it a key, and either In or NotIn with values, or Exists or DoesNotExist without.";
  throw new Refusal("InvalidSpec", `spec.selector.matchExpressions[${index}] is not valid. ${mend}`);
}

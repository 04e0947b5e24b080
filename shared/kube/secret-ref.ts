/** Points at one key of a Secret in the object's own namespace. It is safe to log and to queue. */
export interface SecretRef {
  secretName: string;
  secretKey: string;
  optional?: boolean;
}

/**
 * Workers read through the API server and the agent from its environment.
 * A missing value is a Refusal, unless the reference is optional.
 */
export interface ReadSecret {
  (ref: SecretRef): Promise<string | undefined>;
  /** A storage that names no Secret may sign in with this process's cloud identity. */
  lendsIdentity?: boolean;
}

/** Every reference found at any depth of a value, each once. */
export function secretRefsIn(value: unknown): SecretRef[] {
  const found = new Map<string, SecretRef>();
  const visit = (node: unknown): void => {
    if (typeof node !== "object" || node === null) return;
    if (!isSecretRef(node)) {
      Object.values(node).forEach(visit);
      return;
    }
    const id = `${node.secretName}/${node.secretKey}`;
    // Where one use is optional and another is not, the stricter one decides.
    if (!found.has(id) || !node.optional) found.set(id, node);
  };
  visit(value);
  return [...found.values()];
}

function isSecretRef(node: object): node is SecretRef {
  return "secretName" in node && "secretKey" in node;
}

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

/**
 * Every reference found at any depth of a value, each once. Those of a storage that has `spares` are given as optional:
 * a task starts without one, and then takes that site to be down.
 */
export function secretRefsIn(value: unknown): SecretRef[] {
  const found = new Map<string, SecretRef>();
  const visit = (node: unknown, isSpared: boolean): void => {
    if (typeof node !== "object" || node === null) return;
    if (!isSecretRef(node)) {
      const hasSpares = "spares" in node && Array.isArray(node.spares) && node.spares.length > 0;
      for (const [name, child] of Object.entries(node)) visit(child, isSpared || (hasSpares && name !== "encryption"));
      return;
    }
    const id = `${node.secretName}/${node.secretKey}`;
    // Where one use is optional and another is not, the stricter one decides.
    const ref = isSpared ? { ...node, optional: true } : node;
    if (!found.has(id) || !ref.optional) found.set(id, ref);
  };
  visit(value, false);
  return [...found.values()];
}

function isSecretRef(node: object): node is SecretRef {
  return "secretName" in node && "secretKey" in node;
}

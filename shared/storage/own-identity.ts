/** The namespaces whose storages may sign in as this process, or `*`. */
export const LEND_IDENTITY = "REFLOAT_LEND_IDENTITY_TO";

/** Read from the environment, because that is also where the identity itself comes from. */
export function lendsIdentityTo(namespace: string, env: NodeJS.ProcessEnv = process.env): boolean {
  return (env[LEND_IDENTITY] ?? "").split(",").some((entry) => ["*", namespace].includes(entry.trim()));
}

/** Whether a storage at any depth of the value has no Secret, so that whoever opens it signs in as itself. */
export function namesNoSecret(value: unknown): boolean {
  if (typeof value !== "object" || value === null) return false;
  if ("type" in value && value.type === "s3" && "bucket" in value && !("accessKeyId" in value)) return true;
  return Object.values(value).some(namesNoSecret);
}

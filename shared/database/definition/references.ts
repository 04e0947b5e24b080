/** A pod's mention of a Secret or a ConfigMap. Setting `holder[field]` renames it there. */
export interface Reference {
  kind: "Secret" | "ConfigMap";
  use: "variable" | "volume" | "pull";
  name: string;
  holder: Record<string, unknown>;
  field: string;
}

const FIELDS: Record<string, Pick<Reference, "kind" | "use"> | undefined> = {
  secretKeyRef: { kind: "Secret", use: "variable" },
  secretRef: { kind: "Secret", use: "variable" },
  secret: { kind: "Secret", use: "volume" },
  imagePullSecrets: { kind: "Secret", use: "pull" },
  configMapKeyRef: { kind: "ConfigMap", use: "variable" },
  configMapRef: { kind: "ConfigMap", use: "variable" },
  configMap: { kind: "ConfigMap", use: "volume" },
};

export function referencesIn(value: unknown, under = ""): Reference[] {
  if (Array.isArray(value)) return value.flatMap((item) => referencesIn(item, under));
  if (typeof value !== "object" || value === null) return [];
  const holder = value as Record<string, unknown>;
  const field = "secretName" in holder ? "secretName" : "name";
  const [meaning, name] = [Object.hasOwn(FIELDS, under) ? FIELDS[under] : undefined, holder[field]];
  if (meaning && typeof name === "string") return [{ ...meaning, name, holder, field }];
  return Object.entries(holder).flatMap(([key, child]) => referencesIn(child, key));
}

/** A claim's spec without `volumeName`, `selector` and `dataSource`, which would give a clone a volume with real data. */
export function newClaimSpec(spec: object = {}): object {
  const { accessModes, storageClassName, volumeMode, resources } = spec as Record<string, unknown>;
  return { accessModes, storageClassName, volumeMode, resources };
}

const POWERS = "kMGTPE";

/** A Kubernetes quantity such as `6Gi` or `0.5G`, as a number. Undefined for anything else. */
export function parseQuantity(quantity: unknown): number | undefined {
  const [, number, suffix = ""] = /^\+?([\d.]+(?:[eE][+-]?\d+)?)(m|[kMGTPE]|[KMGTPE]i)?$/.exec(String(quantity)) ?? [];
  if (Number.isNaN(Number(number))) return undefined;
  if (suffix === "") return Number(number);
  if (suffix === "m") return Number(number) / 1000;
  const power = POWERS.indexOf(suffix.charAt(0).replace("K", "k")) + 1;
  return Math.round(Number(number) * (suffix.endsWith("i") ? 1024 : 1000) ** power);
}

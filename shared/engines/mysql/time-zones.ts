export const ZONE_FOLDER = "/usr/share/zoneinfo";

/** Such as `Europe/Paris`, which a server knows only from its time zone tables. */
export function isNamedZone(zone: string | undefined): boolean {
  return Boolean(zone) && !/^(SYSTEM|[+-]\d+:\d+)$/i.test(zone ?? "");
}

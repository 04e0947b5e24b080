/** A host that Refloat may send to. */
export interface HostPattern {
  /** As a URL spells it: lower case, and IPv6 in brackets. */
  host: string;
  /** It stands for the names below `host`, and not for `host` itself. */
  below: boolean;
  /** Any port when left out. */
  port?: number;
}

export const HOST_PATTERN_FORM = "HOST, HOST:PORT or *.DOMAIN";

/** Reads `HOST` or `*.DOMAIN`, either with `:PORT` or without. */
export function parseHostPattern(text: string): HostPattern | undefined {
  const [, star, host, digits] = /^(\*\.)?(\[[\da-f:.]+\]|\w[\w.-]*)(?::(\d+))?$/i.exec(text) ?? [];
  if (!host || !URL.canParse(`http://${star ? "x." : ""}${host}:${digits ?? ""}`)) return undefined;
  return { host: new URL(`http://${host}`).hostname, below: Boolean(star), port: digits ? Number(digits) : undefined };
}

export function isAllowed(url: URL, patterns: readonly HostPattern[]): boolean {
  const urlPort = Number(url.port || (url.protocol === "https:" ? 443 : 80));
  return patterns.some(
    ({ host, below, port = urlPort }) =>
      port === urlPort && (below ? url.hostname.endsWith(`.${host}`) : url.hostname === host),
  );
}

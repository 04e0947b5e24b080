import { Refusal } from "../../../../shared/errors.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { Matrix } from "./version-service.ts";

/** The blocks of the spec that run beside the members, and their names in the service's answer. */
const COMPANIONS = { haproxy: "haproxy", proxysql: "proxysql", pmm: "pmm", logcollector: "logCollector" } as const;

/** The images that are to change, by their block of the spec. */
export function chooseImages({ spec, status }: PxcCluster, matrix: Matrix): Record<string, string> {
  const [offer, ...others] = Object.entries(matrix.pxc);
  if (!offer || others.length > 0) {
    const count = Object.keys(matrix.pxc).length;
    throw new Refusal("VersionCheckFailed", `The version service offers ${count} database versions, and not one.`);
  }
  const [version, { imagePath }] = offer;
  // Only a version that is asked for by its number may be an older one.
  const isOpenEnded = /(recommended|latest)$/i.test(spec?.upgradeOptions?.apply ?? "");
  if (isOpenEnded && isOlder(version, status?.pxc?.version ?? "")) return {};

  const images: Record<string, string> = imagePath === spec?.pxc?.image ? {} : { pxc: imagePath };
  for (const block of Object.keys(COMPANIONS) as (keyof typeof COMPANIONS)[]) {
    const { enabled, image = "" } = spec?.[block] ?? {};
    // A PMM client works only with a server of its own major version.
    const major = /:(\d+)[^:/]*$/.exec(image)?.[1];
    const offers = Object.entries(matrix[COMPANIONS[block]] ?? {}).filter(
      ([offered]) => block !== "pmm" || offered.split(".")[0] === major,
    );
    const chosen = offers.length === 1 ? offers[0]?.[1].imagePath : undefined;
    if (enabled && chosen && chosen !== image) images[block] = chosen;
  }
  return images;
}

function isOlder(offered: string, running: string): boolean {
  const release = (version: string): string => /^[\d.]*/.exec(version)?.[0] ?? "";
  return release(offered).localeCompare(release(running), "en", { numeric: true }) < 0;
}

import * as marks from "../../../../shared/resources/annotations.ts";
import { TEMPLATE, type Work } from "../../../../shared/resources/fleet/resource-binding.ts";
import { fullName, isDatabase, type Typed } from "../kinds.ts";

type Strings = Record<string, string>;

/** An object as it is sent to a member. */
export interface Manifest extends Typed {
  metadata: { name: string; namespace: string; labels?: Strings; annotations?: Strings; finalizers?: string[] };
  spec?: Record<string, unknown>;
  [field: string]: unknown;
}

/** Workflows' annotations on the hub's object. They would be false of the copy, and some would keep it stopped. */
const HUB_NOTES = [
  TEMPLATE,
  marks.PROGRESS,
  marks.OPERATION,
  marks.PERMITTED,
  marks.KEEP_STOPPED,
  marks.FIRST_MEMBER_ONLY,
  marks.WARNED,
  marks.BACKUP_POINT,
  marks.ARCHIVE_PROBLEM,
  marks.TIMELINE_ORIGIN,
  marks.EARLIER_ORIGINS,
  marks.SERVER_TIMELINE,
  marks.COVERAGE,
  marks.DRAIN,
  marks.PROTECTION,
  marks.TICKS,
  marks.ARCHIVED_TO,
  marks.SAFETY_BACKUP,
  marks.DRILLED,
  marks.VERIFIED,
  marks.BINLOGS_EXPIRED,
  marks.REHEARSAL,
];
const JOB_LABELS = ["controller-uid", "job-name"].flatMap((name) => [name, `batch.kubernetes.io/${name}`]);

export function manifestOf(work: Work): Manifest | undefined {
  const manifest = work.spec?.workload?.manifests?.[0] as Manifest | undefined;
  return manifest?.apiVersion && manifest.kind && manifest.metadata?.name ? manifest : undefined;
}

/** Percona's finalizers that delete a cluster's claims, passwords or certificates with it. */
export function deletesData(finalizer: string): boolean {
  return /^(percona\.com\/)?delete-/.test(finalizer) && !finalizer.endsWith("pods-in-order");
}

/** The template without what belongs to the hub's own copy of it. */
export function cleanManifest(template: Typed): Manifest {
  // A patch would drop the nulls, and the Work would then never look as wanted.
  const copy = JSON.stringify(template, (_, value) => value ?? undefined);
  const { status: _, metadata, ...body } = JSON.parse(copy) as Manifest;
  const { name, namespace, labels, annotations, finalizers = [] } = metadata;
  const kept = finalizers.filter((one) => one !== marks.CLEANUP_FINALIZER && !(isDatabase(body) && deletesData(one)));
  const manifest: Manifest = {
    ...body,
    metadata: {
      name,
      namespace,
      labels: { ...labels },
      annotations: without(annotations, HUB_NOTES),
      ...(kept.length > 0 && { finalizers: kept }),
    },
  };
  if (fullName(manifest) === "Service") dropClusterIps(manifest);
  if (fullName(manifest) === "Job.batch") dropJobSelector(manifest);
  if (fullName(manifest) === "ServiceAccount") dropTokens(manifest);
  return manifest;
}

function dropClusterIps({ spec }: Manifest): void {
  if (!spec || spec.clusterIP === "None") return;
  delete spec.clusterIP;
  delete spec.clusterIPs;
}

function dropJobSelector({ metadata, spec }: Manifest): void {
  if (!spec || spec.manualSelector === true) return;
  delete spec.selector;
  const pod = spec.template as { metadata?: { labels?: Strings } } | undefined;
  for (const one of [metadata, pod?.metadata]) if (one) one.labels = without(one.labels, JOB_LABELS);
}

function dropTokens(manifest: Manifest): void {
  const secrets = (manifest.secrets ?? []) as { name?: string }[];
  const kept = secrets.filter(({ name }) => !name?.startsWith(`${manifest.metadata.name}-token-`));
  if (kept.length > 0) manifest.secrets = kept;
  else delete manifest.secrets;
}

function without(map: Strings | undefined, keys: readonly string[]): Strings {
  return Object.fromEntries(Object.entries(map ?? {}).filter(([key]) => !keys.includes(key)));
}

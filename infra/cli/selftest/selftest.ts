import { setMaxListeners } from "node:events";
import { usersSecretName } from "../../../shared/engines/mysql/system-users.ts";
import { messageOf, Refusal } from "../../../shared/errors.ts";
import type { PxcCluster } from "../../../shared/resources/percona/pxc-cluster.ts";
import { readSettings } from "../../../shared/settings.ts";
import { storageFromSpec, storageUrl } from "../../../shared/storage/storage-from-spec.ts";
import { onKubernetes } from "../../../workers/hosts/kubernetes-hosts.ts";
import { choosePlatform } from "../../connect/choose-platform.ts";
import { check, type Finding, skipped } from "../doctor/check.ts";
import { stopSignal } from "../processes/stop-signal.ts";
import { EXIT, type ExitCode } from "../program/exit-codes.ts";
import { type KubeOptions, openSession, requireBackedUp, type Session } from "../session.ts";
import { confirm } from "../terminal/confirm.ts";
import { print, remark, show } from "../terminal/output.ts";
import { type Progress, withProgress } from "../terminal/progress.ts";
import { counted, showSeconds } from "../terminal/text.ts";
import { Copy } from "./copy.ts";
import { isBucket } from "./copy-spec.ts";
import { type Excerpt, gatherEvidence } from "./evidence.ts";
import { secretNames, taskVariables } from "./own-namespace.ts";
import { clusterObject, type Plan, planSelftest } from "./plan.ts";
import { Redactor } from "./redactor.ts";
import { removeCopy } from "./remove.ts";
import { factsOf, leftOutOf, type Report, reportLines, type Step } from "./report.ts";
import { demandRights } from "./rights.ts";
import { keySecretName, SCENARIO } from "./scenario.ts";
import { secretValues } from "./small-configuration.ts";

export interface SelftestOptions extends KubeOptions {
  storage?: string;
  dryRun?: boolean;
  yes?: boolean;
  timeout?: number;
}

const DEFAULT_TIMEOUT_MS = 30 * 60_000;
const EXIT_CODES = { passed: EXIT.ok, failed: EXIT.failed, interrupted: EXIT.interrupted };

/** Plays a backup, a restore and a rejoin on a throw-away copy. The database itself is only read. */
export async function selftest(database: string, options: SelftestOptions): Promise<ExitCode> {
  const session = openSession(options);
  const { kube } = session;
  // Outside the embedded stack nothing names the platform.
  const onKubernetes = process.env.REFLOAT_PLATFORM !== "local";
  const found = await requireBackedUp(session, database);
  if (found.replicated)
    throw new Refusal(
      "WrongEngine",
      `A selftest copies a PerconaXtraDBCluster. For a StatefulSet, \`${session.command("clone", database, "NEW")}\` tries the same path.`,
    );
  const plan = await planSelftest(kube, found.source as PxcCluster, {
    storage: options.storage,
    onKubernetes,
  });
  remark(...describe(plan));
  if (options.dryRun) {
    remark("A dry run: nothing was changed. This is the cluster that would be created.");
    await show(clusterObject(plan), options);
    return EXIT.ok;
  }
  await demandRights(session, plan);
  await confirm(
    database,
    `This runs at ${session.server}, and leaves ${database} and its backups as they are.`,
    options,
  );

  const report = await withProgress((progress) => play(session, plan, progress, options.timeout));
  await show(report, options, () => print(...reportLines(report)));
  return EXIT_CODES[report.result];
}

function describe(plan: Plan): string[] {
  const { id, spec, refuge } = plan;
  const places = Object.values(spec.backup?.storages ?? {}).map((block) =>
    isBucket(block) ? storageUrl(storageFromSpec(block, "")) : "a new claim",
  );
  const where = refuge
    ? `the new namespace ${id.namespace}, out of the reach of Percona's operator`
    : `namespace ${id.namespace}`;
  return [
    `The throw-away cluster ${id.name} gets ${counted(spec.pxc?.size ?? 0, "member")}, in ${where}.`,
    `It stores into ${places.join(" and ")}. All of that is removed at the end.`,
    ...(leftOutOf(plan) ? [`It does without: ${leftOutOf(plan)}.`] : []),
  ];
}

async function play(
  { kube }: Session,
  plan: Plan,
  progress: Progress,
  timeoutMs = DEFAULT_TIMEOUT_MS,
): Promise<Report> {
  const { id, spec, original } = plan;
  const redactor = new Redactor();
  const literals = taskVariables(spec).flatMap(({ value }) => (typeof value === "string" ? [value] : []));
  redactor.add([...secretValues(plan.configuration.text), ...literals]);
  await redactor.addSecrets(kube, original.metadata.namespace, secretNames(spec));

  // This platform and these hosts only observe and stop, which takes no image of Refloat's.
  const seams = plan.onKubernetes
    ? onKubernetes({ kube, agent: { name: "" } })
    : choosePlatform(readSettings(process.env), kube, process.env);
  const interrupt = stopSignal();
  const signal = AbortSignal.any([interrupt, overdueAfter(timeoutMs)]);
  setMaxListeners(0, signal);
  const copy = new Copy(plan, {
    kube,
    ...seams,
    signal,
    say: (text) => progress.update(redactor.redact(text)),
  });

  const steps: Step[] = [];
  const take = async (name: string, run: () => Promise<Finding>): Promise<void> => {
    const began = Date.now();
    const step = { ...(await check(name, run)), seconds: Math.round((Date.now() - began) / 1000) };
    steps.push(step);
    progress.note(`  ${step.result.padEnd(7)} ${name} (${showSeconds(step.seconds)})`);
  };
  const hasFailed = (): boolean => steps.some(({ result }) => result === "failed");

  for (const { name, play } of SCENARIO) {
    await take(name, async () => {
      if (hasFailed()) return skipped("An earlier step failed.");
      signal.throwIfAborted();
      return play(copy);
    });
  }
  const wasInterrupted = interrupt.aborted && hasFailed();
  let evidence: Excerpt[] = hasFailed() && !wasInterrupted ? await gatherEvidence(copy) : [];
  await redactor
    .addSecrets(kube, id.namespace, [usersSecretName({ metadata: id }), keySecretName(id.name)])
    .catch((error) => {
      evidence = [{ source: "Not shown", lines: [`The passwords to redact cannot be read: ${messageOf(error)}`] }];
    });
  await take("clean-up", () => removeCopy(copy));

  const failure = wasInterrupted ? "interrupted" : "failed";
  return {
    result: hasFailed() ? failure : "passed",
    facts: factsOf(copy),
    steps: steps.map((step) => ({ ...step, message: redactor.redact(step.message) })),
    evidence: evidence.map(({ source, lines }) => ({ source, lines: lines.map((line) => redactor.redact(line)) })),
  };
}

function overdueAfter(timeoutMs: number): AbortSignal {
  const reason = new Error(`It took longer than the ${showSeconds(timeoutMs / 1000)} of --timeout.`);
  if (timeoutMs === 0) return AbortSignal.abort(reason);
  const controller = new AbortController();
  // A timer that is set for longer fires at once.
  setTimeout(() => controller.abort(reason), Math.min(timeoutMs, 2 ** 31 - 1)).unref();
  return controller.signal;
}

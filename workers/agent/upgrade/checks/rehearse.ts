import { Refusal } from "../../../../shared/errors.ts";
import { blocks, type Check, type Finding, type Rehearsal } from "../../../../shared/resources/operations/rehearsal.ts";
import { withPrivateServer } from "../../engines/postgres/private-server.ts";
import type { Endpoint } from "../../engines/postgres/session.ts";
import { about, blocker } from "../../protocol/findings.ts";
import type { AgentContext } from "../../protocol/protocol.ts";
import { checkEnabledSubscriptions, checkFirstCopies, readSubscriptions } from "../carry-over.ts";
import { withOldServer } from "../old-server.ts";
import { checkOnline } from "../online/check-online.ts";
import type { OnlineOptions } from "../online/request.ts";
import { checkUpgrade } from "../pg-upgrade.ts";
import { siteOf, type UpgradeInput } from "../site.ts";
import { clearScratch } from "../volume/leftovers.ts";
import { type Birthmarks, makeNewFolder, readBirthmarks } from "../volume/new-folder.ts";
import { readCatalog } from "./catalog.ts";
import { checkCollations } from "./check-collations.ts";
import { checkContents, requirePrimary } from "./check-contents.ts";
import { checkExtensions } from "./check-extensions.ts";
import { checkRoles } from "./check-roles.ts";
import { loadSchema } from "./check-schema.ts";
import { checkSearchPath } from "./check-search-path.ts";
import { checkFolders, checkPrograms, checkTransferMethod, requireDatabase } from "./check-site.ts";
import { checkSlots, checkSnapshotNeeds } from "./check-slots.ts";
import { checkSpace } from "./check-space.ts";
import { checkStart } from "./check-start.ts";
import { estimateDowntime, measureTransfer, type Workload } from "./downtime.ts";
import { checkIncompatibilities } from "./incompatibilities.ts";
import { type Trial, tryAftercare, upgradeSchemaCopy } from "./trial-upgrade.ts";

/** `snapshotting`: the upgrade will store a snapshot. */
type RehearsalInput = UpgradeInput & { snapshotting?: boolean; online?: OnlineOptions };
type Timings = Pick<Workload, "initdb" | "check" | "upgrade">;

/** How pg_upgrade and pg_restore speak of what one of our own checks has already named. */
const ECHOES: [Check, RegExp][] = [
  ["Extensions", /loadable_libraries|could not access file/],
  ["ColumnTypes", /tables_using_|tables_with_oids|(abstime|reltime|tinterval)\S* does not exist/],
  ["PreparedTransactions", /prepared transactions/],
  [
    "Incompatible",
    /postfix|operator right argument|polymorphic|encoding.conversions|\(anyarray.* does not exist|NULLS NOT DISTINCT|generat(ed column|ion expr)/,
  ],
];
/** pg_upgrade would stop at a blocker of these checks. */
const STOPS_PG_UPGRADE: Check[] = ["Extensions", "ColumnTypes", "Databases", "Incompatible", "PgUpgrade"];
/** Besides a schema's load, pg_upgrade makes its checks and starts four servers. */
const CHECKS_WORTH = 2.5;

/** Tries all of the upgrade but the transfer of files, on a folder that is then thrown away. It only reads the database. */
export async function rehearseUpgrade(input: RehearsalInput, context: AgentContext): Promise<Rehearsal> {
  const site = siteOf(input, context);
  const findings = await checkPrograms([site.old, site.new], input);
  if ((await checkPrograms([site.old], input)).length > 0) return { findings };
  const hasPrograms = findings.length === 0;
  await requireDatabase(site);
  findings.push(...(await checkFolders(site)));

  const downtimeSeconds = await withOldServer(input, context, async (old) => {
    await requirePrimary(old);
    findings.push(...(await checkContents(old, input)), ...(await checkSlots(old, input)));
    const subscriptions = await readSubscriptions(old);
    findings.push(
      ...checkFirstCopies(subscriptions),
      ...checkEnabledSubscriptions(subscriptions),
      ...(await checkRoles(old, input)),
    );
    findings.push(...(await checkSearchPath(old, input)), ...(await checkIncompatibilities(old, input)));
    if (input.snapshotting) findings.push(...(await checkSnapshotNeeds(site, old, context)));
    const online = input.online && (await checkOnline(old, { ...input, online: input.online }, context));
    findings.push(...(online?.findings ?? []));
    const marks = await readBirthmarks(site, old);
    const space = await checkSpace(site, input, old, marks.segmentBytes);
    findings.push(...space.findings);
    if (!space.roomToRehearse) return undefined;
    findings.push(...(await checkTransferMethod(site, input)));
    const timings = hasPrograms && (await tryNewVersion(input, context, { old, marks, findings }));
    if (!timings) return undefined;
    if (online) return online.downtimeSeconds;
    return estimateDowntime({ ...timings, ...(await measureTransfer(site, { ...input, bytes: space.bytes })) });
  });
  await clearScratch(site);
  return { findings, downtimeSeconds };
}

/** Adds to `findings` what only the new version's programs can tell. */
async function tryNewVersion(
  input: RehearsalInput,
  context: AgentContext,
  { old: found, marks, findings }: { old: Endpoint; marks: Birthmarks; findings: Finding[] },
): Promise<Timings | undefined> {
  const { signal, report } = context;
  const site = siteOf(input, context);
  const login = { user: marks.installUser };
  const old = { ...found, ...login };
  const options = { login, signal, settings: { fsync: "off" } };
  const isNew = (text: string): boolean =>
    !ECHOES.some(
      ([check, echo]) => echo.test(text) && findings.some((finding) => finding.check === check && blocks(finding)),
    );

  report({ message: `Making a PostgreSQL ${input.to} folder that matches the old one.` });
  const initdb = await timed(async () => findings.push(...(await makeNewFolder(site, marks, { signal }))));
  if (findings.some(({ check }) => check === "Programs")) return undefined;
  findings.push(...(await checkStart(site.staged, options)));
  await withPrivateServer(site.staged, options, async (fresh) => {
    findings.push(...(await checkExtensions(old, fresh, input.to)), ...(await checkCollations(old, fresh, input.to)));
  });

  report({ message: "Running pg_upgrade --check." });
  // A method that is already refused would stop pg_upgrade before its other checks.
  const method = findings.some(({ check }) => check === "TransferMethod") ? "Copy" : input.method;
  const check = await timed(() =>
    checkUpgrade(site, { ...input, method }, old, signal).catch((error) => {
      if (!(error instanceof Refusal)) throw error;
      if (isNew(error.message)) findings.push(pgUpgradeFinding(error.message, input));
    }),
  );

  report({ message: `Rehearsing the schema on PostgreSQL ${input.to}.` });
  const trial = { site, input, old, marks, options };
  const isStopped = (): boolean =>
    findings.some(({ check, severity }) => severity === "blocker" && [...STOPS_PG_UPGRADE, "Schema"].includes(check));
  const before = await readCatalog(old);
  const outcome = isStopped() ? undefined : await upgradeSchemaCopy(trial);
  const upgraded = outcome instanceof Refusal ? undefined : outcome;
  let upgrade = upgraded?.seconds;
  if (upgrade === undefined) {
    // pg_upgrade ends at its first error, and a load by hand lists them all.
    if (outcome) await remakeStaged(trial);
    upgrade = CHECKS_WORTH * check + (await timed(async () => findings.push(...(await checkSchema(trial, isNew)))));
    if (outcome instanceof Refusal && !isStopped()) findings.push(pgUpgradeFinding(outcome.message, input));
  }
  report({ message: "Comparing the schemas, and trying the extensions' updates." });
  findings.push(...(await tryAftercare(trial, isStopped() ? undefined : before, upgraded)));
  return { initdb, check, upgrade };
}

/** Makes the staged folder again. Its findings are dropped, since they were reported the first time. */
async function remakeStaged({ site, marks, options }: Trial): Promise<void> {
  await makeNewFolder(site, marks, options);
  await checkStart(site.staged, options);
}

function checkSchema({ site, input, old, options }: Trial, isNew: (error: string) => boolean): Promise<Finding[]> {
  return withPrivateServer(site.staged, { ...options, binaryUpgrade: true }, async (fresh) =>
    (await loadSchema(site, old, fresh, options.signal)).flatMap(({ what, errors }) =>
      about(errors.filter(isNew), (names) =>
        blocker("Schema", `PostgreSQL ${input.to} rejects ${what}: ${names}.`, "Change or drop what it names."),
      ),
    ),
  );
}

function pgUpgradeFinding(message: string, { method, to }: UpgradeInput): Finding {
  const problem = message.replace(/ Mend what it names\.$/, "");
  if (!/not supported on this platform/.test(problem)) return blocker("PgUpgrade", problem, "Mend what it names.");
  const unbuilt = `This build of PostgreSQL ${to} lacks spec.transferMethod ${method}.`;
  return blocker("TransferMethod", unbuilt, "Use Link or Copy.");
}

async function timed(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

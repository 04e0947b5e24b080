import { poll } from "../../../infra/stack/poll.ts";
import { safetyOf } from "../../../shared/database/operations/safety-backups.ts";
import { messageOf } from "../../../shared/errors.ts";
import { TIMELINE } from "../../../shared/resources/annotations.ts";
import { backupKind } from "../../../shared/resources/operations/backup.ts";
import { hasEnded, targeting } from "../../../shared/resources/operations/operation-kinds.ts";
import { readSafetyBackup, unarchived } from "../checks/copies.ts";
import { type Row, wrongRows } from "../checks/rows.ts";
import { DEADLINE_MS } from "../kinds/fault.ts";
import { GAP } from "../kinds/surroundings.ts";
import type { Point } from "../plan.ts";
import type { Ending, Round } from "../round.ts";
import { beginWriting, targetOf } from "./backup.ts";
import type { LaneDatabase, ProvenBackup } from "./lane-database.ts";

interface Request {
  name: string;
  pitr?: { type: Point; date?: string; gtid?: string; name?: string };
  /** The rows that it goes back to. Without them, it must lose no commit. */
  rows?: Row[];
  keepsMark: boolean;
}

const COPYING_MS = 90_000;
const NOT_YET_HOLDING = ["check", "claim"];
const NO_LONGER_HOLDING = ["release", "await-safety", "end"];
/** The status says that commits are only in the safety backup, or in a folder that it names. */
const KEPT_ASIDE = /could not be archived|restored data, so it is kept in \//;

/** One restore, or two that are created at once, of which the second goes back further and has less to do. */
export async function restoreRound(round: Round, database: LaneDatabase) {
  const { plan, rig } = round;
  const source = database.backups.at(-1) as ProvenBackup;
  const isRivalry = plan.operation === "rivals";
  const first = await requestFor(round, database, source, isRivalry ? "transaction" : plan.point);
  const requests = [
    first,
    ...(isRivalry ? [{ name: `${first.name}-rival`, rows: source.rows, keepsMark: false }] : []),
  ];
  const { server: oldServer } = await database.position();
  const holding = new Set<string>();

  const start = ({ name, pitr }: Request) => {
    const onStep = (step: string, isFailing: boolean) => {
      if (name === first.name) round.operation.enter(step, isFailing);
      if (NO_LONGER_HOLDING.includes(step)) holding.delete(name);
      else if (!NOT_YET_HOLDING.includes(step) && !isFailing && !holding.has(name) && holding.add(name).size > 1)
        round.broke("copy", `${[...holding].join(" and ")} worked on the database at once.`);
    };
    return round.start(
      database.engine.restoreKind,
      name,
      { ...targeting(database.ref), backupName: source.name, pitr },
      // PostgreSQL gives a transaction's id again after each restore.
      { onStep, metadata: /^\d+$/.test(pitr?.gtid ?? "") ? { annotations: { [TIMELINE]: oldServer } } : undefined },
    );
  };
  const target = { ...targetOf(database, source), object: { kind: database.engine.restoreKind, name: first.name } };
  const endings = await round.underFaults(target, async () => {
    const started = [];
    for (const request of requests) started.push(await start(request));
    return Promise.all(started.map(({ ended }) => ended()));
  });
  if (database.hasGap) round.causes.push(GAP);
  for (const ending of endings) round.judge(ending);

  await checkOutcome(round, database, oldServer, requests, endings);
  await checkSafetyBackups(round, database, oldServer);
  for (const { name } of requests) await rig.kube.delete(database.engine.restoreKind, database.site.id(name));
}

/** The replaced server's safety backup holds every commit that it acknowledged. It is then deleted, as its user may. */
async function checkSafetyBackups(round: Round, database: LaneDatabase, oldServer: string) {
  const { site, writers } = database;
  const { kube } = round.rig;
  const ended = async () => {
    const all = (await kube.list(backupKind, { namespace: site.namespace })).filter(safetyOf);
    return all.every(hasEnded) && all.filter(({ metadata }) => !metadata.deletionTimestamp);
  };
  const backups = await poll("the safety backups to end", ended, { timeoutMs: DEADLINE_MS, intervalMs: 500 });
  const own = backups.find((backup) => safetyOf(backup)?.point.timeline === oldServer);
  const isReplaced = (await database.position()).server !== oldServer;
  const isNamed = round.endings.some(({ message }) => message.includes("has no safety backup, and stays"));
  round.broke("copy", isReplaced && !own && !isNamed && "The replaced data has no safety backup.");
  if (own?.status?.state === "Succeeded") {
    const { rows } = await readSafetyBackup(site, own.status.destination?.split("/").at(-1) ?? "");
    const held = new Set(rows.map(([, token]) => token));
    const lost = writers.commits.filter((it) => it.server === oldServer && it.acknowledged && !held.has(it.token));
    round.broke("restores", lost.length > 0 && `${own.metadata.name} lacks ${lost.length} acknowledged commits.`);
  }
  for (const { metadata } of backups) await kube.delete(backupKind, metadata);
}

/** Commits a mark between two stretches of the ledger, and aims the restore at it. */
async function requestFor(round: Round, database: LaneDatabase, source: ProvenBackup, type: Point): Promise<Request> {
  const name = `restore-${round.plan.round}`;
  await beginWriting(database);
  await database.writers.stop();
  const rows = await database.read();
  const at = Math.floor(Date.now() / 1000) * 1000 + 1000;
  if (type === "date") await poll("the next second", () => Date.now() > at + 20, { intervalMs: 20 });
  if (type === "point") await database.ask(`SELECT pg_create_restore_point('${name}')`);
  const gtid = await database.engine.commit(database.ask, `INSERT INTO shop.marks VALUES (${round.plan.round})`);
  database.writers.start();
  await database.writers.grow();

  if (type === "backup") return { name, rows: source.rows, keepsMark: false };
  if (type === "latest") return { name, pitr: { type }, keepsMark: true };
  // A point that is not archived yet may rightly be refused, if a fault keeps the restore from catching up.
  await database.archived();
  if (type === "skip") return { name, pitr: { type, gtid }, keepsMark: false };
  if (type === "point") return { name, pitr: { type, name }, rows, keepsMark: false };
  const date = new Date(at).toISOString().slice(0, 19).replace("T", " ");
  return { name, pitr: type === "date" ? { type, date } : { type, gtid }, rows, keepsMark: false };
}

async function checkOutcome(
  round: Round,
  database: LaneDatabase,
  oldServer: string,
  requests: Request[],
  endings: Ending[],
) {
  const { site, writers } = database;
  await writers.grow(1);
  await writers.stop();
  const [rows, { server }] = [await database.read(), await database.position()];
  const isKeptAside = endings.some(({ message }) => KEPT_ASIDE.test(message));
  // One that was deleted may have gone unseen. The data must then be wholly the old or wholly the restored.
  const tookEffect = ({ state }: Ending) => state === "Succeeded" || (state === "Unknown" && server !== oldServer);
  const last = requests[endings.findLastIndex(tookEffect)];
  if (Boolean(last) === (server === oldServer))
    round.broke("truth", `The status says ${endings.map(({ state }) => state)}, and the data says otherwise.`);

  const subject = last ? `The database after ${last.name}` : "The database, which was not restored";
  const onThisServer = (commit: { server: string }) => commit.server === server;
  const expected = last?.rows
    ? { first: last.rows, later: writers.commits.filter(onThisServer) }
    : { first: database.rows, later: writers.commits, isRequired: isKeptAside ? onThisServer : undefined };
  round.broke(last ? "restores" : "copy", wrongRows(rows, expected), subject);
  const hasMark = (await database.ask(`SELECT 1 FROM shop.marks WHERE round = ${round.plan.round}`)).length > 0;
  round.broke(
    "restores",
    hasMark !== (last?.keepsMark ?? true) && `the mark is ${hasMark ? "there" : "lost"}`,
    subject,
  );

  // What a restore leaves behind must stay restorable.
  const abandoned = writers.commits.filter((commit) => !onThisServer(commit));
  // Each site gets them from the other, wherever the restore has stored them.
  for (const place of database.hasGap || isKeptAside ? [] : [site, database.far.direct]) {
    const areStored = async () => {
      const { length } = await unarchived(place, abandoned);
      if (length > 0) throw new Error(`${length} commits of the abandoned history are not in ${place.store.url()}.`);
      return true;
    };
    await poll("the abandoned history", areStored, { timeoutMs: COPYING_MS, intervalMs: 1000 }).catch((error) =>
      round.broke("copy", messageOf(error)),
    );
  }
  database.rows = rows;
}

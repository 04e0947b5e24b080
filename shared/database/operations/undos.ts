import { Refusal } from "../../errors.ts";
import type { KubeClient } from "../../kube/kube-client.ts";
import { secretReader } from "../../kube/secrets.ts";
import type { GtidSet } from "../../recovery/gtid-set.ts";
import { parseGtids } from "../../recovery/target.ts";
import { type ReportLine, readReport, reportName } from "../../repository/undo-report.ts";
import type { Undo } from "../../resources/operations/undo.ts";
import { openStore } from "../../storage/open-store.ts";
import type { Database } from "../database.ts";
import { readingKeys } from "../encryption/encryption.ts";
import { archiveStorage } from "../lookup.ts";
import { otherSites } from "../mirrors.ts";

/** Refuses a database whose transactions can be neither shown nor undone. */
export function refuseUndo({ family, archive, terms, metadata: { name } }: Database): void {
  if (family !== "mysql") {
    const mend = `Look at the old rows with \`refloat sql ${name} --at\`, or bring a table back with \`refloat restore ${name} --table\`.`;
    throw new Refusal("UnsupportedServer", `PostgreSQL's WAL does not hold a transaction's rows. ${mend}`);
  }
  if (archive.enabled) return;
  const mend = `Set ${terms.archive}.enabled and its storageName for next time.`;
  throw new Refusal(
    "BinlogsNotFound",
    `${name} does not archive its binlogs, which hold a transaction's rows. ${mend}`,
  );
}

export function parseUndone(text: string, field: string): GtidSet {
  const gtids = parseGtids(text, field);
  if (gtids.isWal) throw new Refusal("InvalidTarget", `${field} is an LSN. Give a GTID, as \`refloat find\` lists it.`);
  return gtids;
}

/** The conflicts and statements of an undo that has ended. They hold rows' values. */
export async function* reportOf(kube: KubeClient, database: Database, undo: Undo): AsyncGenerator<ReportLine> {
  if (!undo.status?.reported) return;
  const storage = {
    ...archiveStorage(database),
    ...(await readingKeys(kube, [database])),
    ...(await otherSites(kube, [database])),
  };
  const store = await openStore(storage, secretReader(kube, database.metadata.namespace), { impatient: true });
  try {
    yield* readReport(store, reportName(undo.metadata));
  } finally {
    store.close();
  }
}

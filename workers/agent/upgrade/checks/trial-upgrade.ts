import { Refusal } from "../../../../shared/errors.ts";
import type { Finding } from "../../../../shared/resources/operations/rehearsal.ts";
import type { PrivateServerOptions } from "../../engines/postgres/private-server.ts";
import { stopStrayServer, withPrivateServer } from "../../engines/postgres/private-server.ts";
import { type Endpoint, inEachDatabase, namesOf, withSession } from "../../engines/postgres/session.ts";
import { remove } from "../../files/durable-files.ts";
import { about, blocker, risk } from "../../protocol/findings.ts";
import { updateAndAnalyze } from "../aftercare.ts";
import { type CarryOver, carryOver, readCarryOver } from "../carry-over.ts";
import { runUpgrade } from "../pg-upgrade.ts";
import type { DataFolder, Site, UpgradeInput } from "../site.ts";
import { type Birthmarks, makeNewFolder } from "../volume/new-folder.ts";
import { type Catalog, readCatalog } from "./catalog.ts";
import { checkDifferences, settled } from "./check-differences.ts";
import { loadSchema } from "./check-schema.ts";
import { differences, type Item, takeInventory } from "./inventory.ts";

/** Earlier versions of pg_dump leave a database's own settings and grants out. */
const DUMPS_WHOLE_DATABASE = 11;

export interface Trial {
  site: Site;
  input: UpgradeInput;
  old: Endpoint;
  marks: Birthmarks;
  options: PrivateServerOptions;
}

export interface Upgraded {
  seconds: number;
  inventory: Item[];
}

/**
 * Runs pg_upgrade into the staged folder, from a folder of the old version that has the schema and no rows.
 * Returns what pg_upgrade took and started from, or its refusal. Undefined if no such folder can be made.
 */
export async function upgradeSchemaCopy({
  site,
  input,
  old,
  marks,
  options,
}: Trial): Promise<Upgraded | Refusal | undefined> {
  if (input.from < DUMPS_WHOLE_DATABASE) return undefined;
  const { signal, login } = options;
  const copy = schemaCopyOf(site);
  const toCopy = { ...site, staged: copy };
  try {
    if ((await makeNewFolder(toCopy, marks, { signal })).length > 0) return undefined;
    const { rejections, inventory } = await withPrivateServer(
      copy,
      { ...options, binaryUpgrade: true },
      async (empty) => ({
        rejections: await loadSchema(toCopy, old, empty, signal),
        inventory: await takeInventory(empty),
      }),
    );
    if (rejections.some(({ errors }) => errors.length > 0)) return undefined;
    const startedAt = performance.now();
    // The real method has a check of its own, and nothing here to carry.
    await runUpgrade({ ...site, old: copy }, { ...input, method: "Copy" }, login, signal);
    return { seconds: (performance.now() - startedAt) / 1000, inventory };
  } catch (error) {
    if (error instanceof Refusal) return error;
    throw error;
  } finally {
    await stopStrayServer(copy);
    await remove(copy.path);
  }
}

export function schemaCopyOf({ old, work }: Site): DataFolder {
  return { version: old.version, bin: old.bin, path: work("schema-copy") };
}

/** Does to the staged folder all that follows pg_upgrade. `before` is missing if its schema is known not to be whole. */
export function tryAftercare(
  { site, input, old, options }: Trial,
  before: Catalog | undefined,
  upgraded?: Upgraded,
): Promise<Finding[]> {
  return withPrivateServer(site.staged, options, async (fresh) => {
    const findings: Finding[] = [];
    if (before) {
      const carried = await readCarryOver(old);
      const stable = settled(before, await readCatalog(old));
      await carryOver(fresh, carried, input.from);
      findings.push(
        ...checkDifferences(stable, await readCatalog(fresh)),
        ...(await checkSettingsForAll(fresh, carried, input.to)),
      );
    }
    const changed = upgraded ? differences(upgraded.inventory, await takeInventory(fresh)) : [];
    findings.push(
      ...about(changed, (names) =>
        blocker("Schema", `The upgrade would fail its comparison: ${names}.`, "Change or drop what it names."),
      ),
    );
    // An event trigger may reach another server, even the one that serves.
    await inEachDatabase(fresh, (query) => query("UPDATE pg_event_trigger SET evtenabled = 'D'"));
    const { outdated, unanalyzed } = await updateAndAnalyze(fresh, { ...input, secluded: true }, options.signal);
    return [
      ...findings,
      ...about(outdated, (names) =>
        risk(
          "ExtensionUpdates",
          `Extensions would stay at their old versions, since ALTER EXTENSION … UPDATE fails for ${names}.`,
          "If it names a view that depends on one, drop that view and create it again after the upgrade.",
        ),
      ),
      ...about(unanalyzed, (names) =>
        risk("Schema", `ANALYZE would fail on ${names}.`, "Mend the function or the index that it names."),
      ),
    ];
  });
}

/** Settings of ALTER ROLE ALL are copied as they are, so nothing else would show that the new version rejects one. */
function checkSettingsForAll(fresh: Endpoint, { settingsForAll }: CarryOver, to: number): Promise<Finding[]> {
  return withSession(fresh, "postgres", async (query) => {
    const known = namesOf(await query("SELECT lower(name) AS name FROM pg_settings UNION SELECT 'role'"));
    const names = settingsForAll.map((setting) => setting.split("=", 1)[0]?.toLowerCase() ?? "");
    return about(
      names.filter((name) => !name.includes(".") && !known.includes(name)),
      (list) =>
        blocker(
          "Settings",
          `PostgreSQL ${to} no longer has ${list}, which is set for every role.`,
          "Remove it with ALTER ROLE ALL RESET.",
        ),
    );
  });
}

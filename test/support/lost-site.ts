import { afterAll, expect } from "vitest";
import type { Entry, Ledger } from "./ledger.ts";
import { story } from "./story.ts";
import { PATIENTLY, startTwoSites, type TwoSites } from "./two-sites.ts";

/** The loss of the first site, through the command line alone. `inFull` adds a restore to the end, and those into another database. */
export function survivesLostSite(family: "mysql" | "postgres", first: "s3" | "azure", { inFull = true } = {}) {
  const step = story(`${family} in ${first} is restored from its mirror`);
  let sites: TwoSites;
  let second: Awaited<ReturnType<Ledger["markSecond"]>>;
  let mirrored: Entry[];
  afterAll(() => sites?.stop());

  step("the mirror catches up, status shows it, and the first site stops", async () => {
    sites = await startTwoSites(family, first);
    await sites.ledger.add();
    second = await sites.ledger.markSecond();
    await sites.ledger.add();
    const last = await sites.ledger.markSecond();
    await sites.ledger.add(1);
    mirrored = await sites.ledger.read();
    await sites.restorable();
    await sites.mirrored(last.at);
    // The mirror's task starts again once the server's timeline is known, and shows a lag until its first round.
    const shown = () => sites.shell.ok(`refloat status db -n ${sites.world.namespace}`);
    await expect.poll(shown, PATIENTLY).toMatch(new RegExp(`db +far +${sites.mirrorUrl} +0 ?s`));
    sites.gate.shut();
  });

  if (inFull) {
    step("with the first site stopped, a restore to the end loses no commit, and names the mirror", async () => {
      await sites.ledger.add();
      const { message } = await sites.refloat("restore db --to latest --yes");
      expect(message).toContain(
        `${sites.ownUrl} could not be used, so mirror far (${sites.mirrorUrl}) stood in for it.`,
      );
      expect(message).not.toContain("may hold later commits");
      await sites.ledger.expectEveryCommit();
      mirrored = await sites.ledger.read();
    });

    step("a clone is made from the database's name, and another from the mirror's URL alone", async () => {
      await sites.refloat(`clone db named --to "${second.date}"`);
      expect(await sites.ledger.read(() => sites.connect("named"))).toEqual(second.entries);
      await sites.refloat(`clone ${sites.mirrorUrl} bare --key-file ${sites.keyFile}`);
      expect(await sites.ledger.read(() => sites.connect("bare"))).toEqual(mirrored);
    });
  }

  step("a restore in place goes exactly to a second that only the server has", async () => {
    await sites.ledger.add();
    second = await sites.ledger.markSecond();
    await sites.ledger.add();
    const { message } = await sites.refloat(`restore db --to "${second.date}" --yes`);
    expect(message).toContain("mirror far");
    await sites.ledger.expectRewoundTo(second.entries);
    expect((await sites.protection())?.problems).toContainEqual(expect.objectContaining({ type: "MirrorStalled" }));
  });

  step("once the first site is back, it alone leads from the first backup through every restore", async () => {
    await sites.gate.open();
    const last = await sites.ledger.markSecond();
    await sites.ledger.add();
    await sites.mirrored(last.at);
    await sites.restorable();
    // A drill reads no mirror.
    expect(await sites.refloat("drill db")).toMatchObject({ phase: "Succeeded" });
    if (!inFull) return;
    await sites.refloat(`clone ${sites.ownUrl} back --key-file ${sites.keyFile}`);
    expect(await sites.ledger.read(() => sites.connect("back"))).toEqual(await sites.ledger.read());
  });
}

import { messageOf, Refusal } from "../../../shared/errors.ts";
import type { ArchiveName, Point, Scene, Standing } from "./scene.ts";
import type { Action, ActionName, Sequence } from "./sequence.ts";

/** A state that was acknowledged, and the way back to it. */
interface State {
  what: string;
  point: Point;
  rows: string[];
  /** It must restore. Any other state may be refused, but must not come back wrong. */
  promised: boolean;
  kind: "backup" | "date" | "safety" | "lost";
  isNew?: boolean;
}

export class Broken extends Error {}

/** None of these takes a protected database's protection away. */
const HARMLESS: ActionName[] = ["back up", "keep one", "keep a window", "change the key", "write unlogged", "release"];

/** Plays a sequence, and knows every state that was acknowledged. It throws Broken when a promise is. */
export class Model {
  readonly tally = new Map<string, number>();
  private live: string[] = [];
  private states: State[] = [];
  private archive?: ArchiveName;
  private standing: Standing = { isProtected: false, hasAlarm: false, message: "" };
  private keepsOne = false;
  /** Without an archiver, only the next backup shows a reset. */
  private hasUnseenReset = false;
  /** Its history lies in several buckets or under several names, which one import does not join. */
  private isScattered = false;
  /** Its log may start from a backup of another database, or of another namespace, which its mirror is not given. */
  private hasBorrowed = false;
  private replaced?: State;
  /** All that the database held before it lost its data. */
  private lostRows = new Set<string>();
  private count = 0;
  private readonly scene: Scene;

  constructor(scene: Scene) {
    this.scene = scene;
  }

  async play({ archiving, actions, drillsFirst, losesSecretAfter }: Sequence) {
    const { mishaps } = this.scene;
    if (archiving) await this.setArchive("s3");
    await this.write("logged");
    if (drillsFirst) await mishaps?.drill();
    await this.backUp();
    await this.check(archiving || mishaps !== undefined);
    for (const [index, action] of actions.entries()) {
      try {
        if (action.writesFirst) await this.writeAndMark();
        const stays = HARMLESS.includes(action.name) || (action.name === "archive elsewhere" && !!this.archive);
        const wasProtected = this.standing.isProtected && !this.hasUnseenReset;
        await this.act(action);
        await this.check(stays && wasProtected);
        if (index === losesSecretAfter) await this.loseSecret();
        if (index === losesSecretAfter || index === actions.length - 1) await this.loseFirstSite();
      } catch (error) {
        throw new Broken(`After action ${index + 1}, ${action.name}: ${messageOf(error)}`, { cause: error });
      }
    }
    for (const state of this.states.filter(({ kind }) => kind === "date").slice(-1)) await this.compare(state);
    await mishaps?.deleteBackups();
    if (mishaps) await this.expectStatus(false, "with every backup's objects deleted");
  }

  private async loseSecret() {
    const { mishaps } = this.scene;
    if (!mishaps || !this.standing.isProtected || this.hasUnseenReset) return;
    const name = "s3-credentials";
    await mishaps.withoutSecret(name, () => this.expectStatus(false, "without its storage's Secret", name));
    await this.expectStatus(true, "with its storage's Secret put back");
  }

  /** The mirror has the same retention, so it alone must keep the same promises. */
  private async loseFirstSite() {
    const { mirror } = this.scene;
    if (!mirror) return;
    await mirror.caughtUp();
    const promised = this.states.filter(
      ({ promised, point }) => promised && (point.type === "backup" || !this.hasBorrowed),
    );
    for (const { point, what } of promised)
      await this.unlessRefused(mirror.plan(point), true, `in the mirror, ${what}`);
    const last = promised.findLast(({ kind }) => kind === "date") ?? promised.at(-1);
    if (last) await this.compare({ ...last, what: `in the mirror, ${last.what}` }, mirror);
    if (last) this.note("copies from a mirror");
  }

  private async expectStatus(isProtected: boolean, when: string, naming = "") {
    const agrees = (standing: Standing) => standing.isProtected === isProtected && standing.message.includes(naming);
    const standing = await this.scene.settle(async (found) => agrees(found));
    if (!agrees(standing)) throw new Error(`${when}, status says: ${standing.message}`);
    this.note("mishaps");
  }

  private async act({ name, choice }: Action) {
    const { scene } = this;
    const pick = (kind: State["kind"]) => {
      const all = this.states.filter((state) => state.kind === kind);
      return all[Math.floor(choice * all.length)];
    };
    switch (name) {
      case "back up":
        return this.backUp();
      case "restore to latest":
        return this.restoreLatest();
      case "restore to a date":
        return this.restoreTo(pick("date"));
      case "restore a backup":
        return this.restoreTo(pick("backup"));
      case "undo":
        return this.restoreTo(this.replaced && { ...this.replaced, point: { type: "undo" } });
      case "restore from another cluster": {
        const rows = [this.newRow("logged")];
        this.isScattered = this.hasBorrowed = true;
        return this.noteRestore(await scene.restoreFromOther(rows), (found) => sameRows(found, rows));
      }
      case "archive off":
        return this.setArchive(undefined);
      case "archive on":
        return this.setArchive(this.archive ?? "s3");
      case "archive elsewhere":
        return this.setArchive(this.archive === "azure" ? "s3" : "azure");
      case "keep one":
      case "keep a window":
        this.keepsOne = name === "keep one";
        return scene.setRetention({ includeManual: true, ...(this.keepsOne ? { keep: 1 } : { window: "1h" }) });
      case "change the key":
        return scene.changeKey();
      case "write unlogged":
        return this.write("unlogged");
      case "import a dump":
        return this.write("dump");
      case "reset GTIDs":
        this.noteLoss(false);
        this.hasUnseenReset = !this.archive;
        return scene.resetGtids();
      case "lose the volume":
        this.noteLoss(true);
        return scene.loseVolume();
      case "recreate the cluster":
        this.replaced = undefined;
        if (choice < 0.7) this.noteLoss(true);
        return scene.recreate(choice >= 0.7);
      case "import elsewhere":
        this.replaced = undefined;
        this.noteLoss(true);
        if (this.isScattered) this.giveUp(({ point }) => point.type !== "backup");
        this.isScattered = this.hasBorrowed = true;
        return scene.importElsewhere();
      case "release":
        this.giveUp(({ kind }) => kind === "lost");
        return scene.release();
      case "delete a part": {
        const point = pick("backup")?.point;
        if (point?.type !== "backup" || !point.id) return;
        const needing = await scene.deletePartOf(point.id);
        return this.giveUp((state) => state.point.type !== "backup" || needing.includes(state.point.id ?? ""));
      }
      case "delete a segment":
        this.giveUp(({ point }) => point.type !== "backup");
        return scene.deleteSegment();
    }
  }

  private newRow(how: string) {
    return `row-${how}-${++this.count}-end`;
  }

  private async write(how: "logged" | "unlogged" | "dump") {
    const row = this.newRow(how);
    await this.scene.write(row, how);
    this.live.push(row);
  }

  private async writeAndMark() {
    await this.write("logged");
    const point = { type: "date" as const, at: await this.scene.mark() };
    const promised = this.standing.isProtected && !!this.archive;
    this.states.push({
      what: `the moment after ${this.live.at(-1)}`,
      point,
      rows: [...this.live],
      promised,
      kind: "date",
    });
  }

  private async backUp() {
    const id = await this.scene.backUp();
    const point = { type: "backup" as const, id };
    this.states.push({
      what: `backup ${id}`,
      point,
      rows: [...this.live],
      promised: true,
      kind: "backup",
      isNew: true,
    });
  }

  private async setArchive(name: ArchiveName | undefined) {
    this.isScattered ||= this.count > 0 && name !== this.archive;
    this.archive = name;
    await this.scene.setArchive(name);
  }

  private async restoreLatest() {
    const safety = await this.unlessRefused(
      this.scene.restore({ type: "latest" }),
      this.standing.isProtected && !!this.archive,
    );
    if (safety) await this.noteRestore(safety.value, (found) => this.isLatest(found));
  }

  private async restoreTo(state: State | undefined) {
    const safety = state && (await this.unlessRefused(this.scene.restore(state.point), state.promised));
    if (safety) await this.noteRestore(safety.value, (found) => isState(found, state));
  }

  private async noteRestore(safety: string | undefined, isRight: (rows: string[]) => boolean) {
    const found = await this.scene.rows();
    if (!isRight(found)) throw new Error(`the restore succeeded with [${found}], and the database had [${this.live}]`);
    if (!safety && this.live.length > 0) throw new Error(`the replaced rows [${this.live}] have no safety backup`);
    const point = { type: "backup" as const, id: safety };
    this.replaced = safety
      ? { what: `safety backup ${safety}`, point, rows: this.live, promised: true, kind: "safety", isNew: true }
      : undefined;
    if (this.replaced) this.states.push(this.replaced);
    // From here on, retention may treat the lost data like any that a restore has left.
    this.giveUp(({ kind }) => kind === "lost");
    this.live = found;
    this.note("restores");
  }

  /** What was protected when the database left it must stay restorable, whatever retention says. */
  private noteLoss(empties: boolean) {
    const { isProtected, timeline } = this.standing;
    const rows = [...this.live];
    if (isProtected && this.archive && rows.length > 0)
      this.states.push({
        what: "the lost data",
        point: { type: "latest", timeline },
        rows,
        promised: true,
        kind: "lost",
        isNew: true,
      });
    if (!empties) return;
    for (const row of [...rows, ...this.states.flatMap((state) => state.rows)]) this.lostRows.add(row);
    this.live = [];
  }

  private giveUp(isMeant: (state: State) => boolean) {
    for (const state of this.states.filter(isMeant)) state.promised = false;
  }

  /** The live data. Under an alarm, what the database held before it lost that will do, but never nothing. */
  private isLatest(found: string[]) {
    if (!this.standing.hasAlarm) return sameRows(logged(found), logged(this.live));
    const isLive = sameRows(logged(found), logged(this.live));
    const mustNotBeEmpty = this.states.some(({ kind, promised }) => kind === "lost" && promised);
    return (
      (found.length > 0 || this.live.length > 0 || !mustNotBeEmpty) &&
      (isLive || found.every((row) => this.lostRows.has(row)))
    );
  }

  private async check(mustBeProtected: boolean) {
    const { scene } = this;
    const point: Point = { type: this.archive ? "latest" : "backup" };
    const canRestore = () => scene.plan(point).then(() => true, refusalIs(false));
    this.standing = await scene.settle(async ({ isProtected }) => (isProtected ? canRestore() : !mustBeProtected));
    const { isProtected, hasAlarm, message } = this.standing;
    if (mustBeProtected && !isProtected) throw new Error(`it is no longer protected: ${message}`);
    if (hasAlarm) this.note("alarms");
    if (hasAlarm || this.archive) this.hasUnseenReset = false;
    if (!sameRows(await scene.rows(), this.live)) throw new Error("the live data has changed");

    if (this.archive || isProtected) {
      const found = await this.unlessRefused(scene.preview(point), isProtected);
      const isRight = (rows: string[]) =>
        this.archive ? this.isLatest(rows) : logged(rows).every((row) => this.live.includes(row));
      if (found && !isRight(found.value))
        throw new Error(`${point.type} gives [${found.value}], and the database has [${this.live}]`);
      if (found) this.note("copies compared");
    }
    if (this.keepsOne) this.giveUp(({ kind }) => kind === "backup" || kind === "date");
    for (const state of this.states.filter(({ promised }) => promised)) {
      if (state.isNew) await this.compare(state);
      else await this.unlessRefused(scene.plan(state.point), true, state.what);
      state.isNew = false;
    }
  }

  private async compare(state: State, from: Pick<Scene, "preview"> = this.scene) {
    const found = await this.unlessRefused(from.preview(state.point), state.promised, state.what);
    if (found && !isState(found.value, state))
      throw new Error(`${state.what} gives [${found.value}], not [${state.rows}]`);
    if (found) this.note("copies compared");
  }

  private async unlessRefused<T>(attempt: Promise<T>, mustWork: boolean, what = "what was promised") {
    try {
      return { value: await attempt };
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      if (mustWork) throw new Error(`${what} cannot be brought back: ${error.message}`);
      this.note("refusals");
      return undefined;
    }
  }

  private note(what: string) {
    this.tally.set(what, (this.tally.get(what) ?? 0) + 1);
  }
}

/** No binlog has what was written without logging, so only a copy of the files must. */
function isState(found: string[], { point, rows }: State) {
  const isCopy = point.type === "backup" || point.type === "undo";
  return isCopy ? sameRows(found, rows) : sameRows(logged(found), logged(rows));
}

const logged = (rows: string[]) => rows.filter((row) => !row.includes("unlogged"));
const sameRows = (a: string[], b: string[]) => a.toSorted().join() === b.toSorted().join();

const refusalIs =
  <T>(value: T) =>
  (error: unknown) => {
    if (error instanceof Refusal) return value;
    throw error;
  };

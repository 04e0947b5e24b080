import { codeOf } from "../../../../../shared/errors.ts";
import { firstFew } from "../../../../../shared/format.ts";
import { sendBatch } from "./batch.ts";
import { define, type Work } from "./define.ts";
import { disabled } from "./definition-text.ts";
import {
  type Definition,
  definitionsOf,
  dropping,
  isRoutine,
  isSameDefinition,
  isSameObject,
  objectsOf,
  showObject,
} from "./definitions.ts";
import { granting, grantsIn, isGrantOn } from "./grants.ts";
import type { PlannedSchema } from "./plan.ts";

/** What a view's creation answers when something that it reads is missing. */
const UNRESOLVED = [
  "ER_NO_SUCH_TABLE",
  "ER_BAD_DB_ERROR",
  "ER_BAD_FIELD_ERROR",
  "ER_SP_DOES_NOT_EXIST",
  "ER_VIEW_INVALID",
];

/** Gives a schema the plan's views, routines and events. One that is already the same is not touched. */
export async function matchObjects(work: Work, schema: PlannedSchema): Promise<string[]> {
  const { live, writer } = work;
  const { session } = live;
  const { name, former } = schema;
  const wanted = schema.objects
    .filter(({ kind }) => kind !== "SEQUENCE")
    .map((one) => (one.kind === "EVENT" ? disabled(one) : one));
  const differing = async (): Promise<Definition[]> => {
    const present = await definitionsOf(session, name);
    return wanted.filter((one) => !present.some((other) => isSameObject(one, other) && isSameDefinition(one, other)));
  };
  const todo = await differing();

  for (const routine of todo.filter(isRoutine)) await replaceRoutine(work, routine);
  const broken = await createViews(
    work,
    todo.filter(({ kind }) => kind === "VIEW"),
  );
  for (const event of todo.filter(({ kind }) => kind === "EVENT")) {
    await define(work, event, { replacing: true });
    if (!(await objectsOf(session, name)).some((other) => isSameObject(event, other)))
      await define(work, disabled(event, { preserve: true }));
  }
  // A newer sequence stays, since it holds a value, and a table aside may draw on it.
  const surplus = former.filter((one) => one.kind !== "SEQUENCE" && !wanted.some((other) => isSameObject(one, other)));
  await sendBatch(writer, surplus.map(dropping));

  const inexact = (await differing()).filter((one) => !broken.includes(one));
  const changed = wanted.filter(
    (one) => isRoutine(one) && former.some((other) => isSameObject(one, other) && !isSameDefinition(one, other)),
  );
  const sentences: [Definition[], string][] = [
    [wanted.filter(({ kind }) => kind === "EVENT"), "Disabled until you run ALTER EVENT … ENABLE"],
    [broken, "Not brought back, since something that it reads is missing"],
    [inexact, "Not shown by the server exactly as it was"],
    [live.mariadb ? [] : changed, "Missing for a moment, since MySQL can only drop a routine and create it again"],
    [surplus, "Removed, since it did not exist at that point"],
    [former.filter(({ kind }) => kind === "SEQUENCE"), "Kept as it is, and never set back"],
  ];
  return sentences.flatMap(([objects, text]) =>
    objects.length > 0 ? `${text}: ${firstFew(objects.map(showObject))}.` : [],
  );
}

/** The server deletes a routine's grants with it. The plan has them too, in case this is killed in between. */
async function replaceRoutine(work: Work, routine: Definition): Promise<void> {
  const grants = (await grantsIn(work.live.session, routine.schema)).filter((grant) => isGrantOn(grant, routine));
  await define(work, routine, { replacing: true });
  await sendBatch(work.writer, granting(grants));
}

/** A view may read another, so they are tried until no more can be made. Returns the rest. */
async function createViews(work: Work, views: readonly Definition[]): Promise<Definition[]> {
  const failed: Definition[] = [];
  for (const view of views) {
    await define(work, view, { replacing: true }).catch((error) => {
      if (!UNRESOLVED.includes(codeOf(error) ?? "")) throw error;
      failed.push(view);
    });
  }
  return failed.length > 0 && failed.length < views.length ? createViews(work, failed) : failed;
}

import { DATABASE_KINDS } from "../../../shared/api/database-view.ts";
import { PROTECTABLE_KINDS, refOf } from "../../../shared/database/kinds.ts";
import { previewRetention } from "../../../shared/database/retention/preview.ts";
import { formatBytes } from "../../../shared/format.ts";
import type { KubeObject } from "../../../shared/kube/kube-client.ts";
import { parseDuration } from "../../../shared/time/duration.ts";
import { EXIT, type ExitCode } from "../program/exit-codes.ts";
import { type KubeOptions, notFound, openSession, parseDatabase } from "../session.ts";
import { print, show } from "../terminal/output.ts";
import { columns, showTime } from "../terminal/text.ts";
import { readMoment } from "./point.ts";

export async function retention(named: string, options: KubeOptions & { at?: string }): Promise<ExitCode> {
  const { at = "0s" } = options;
  const ahead = parseDuration(at);
  const now = new Date(ahead === undefined ? readMoment(at, "--at") : Date.now() + ahead);
  const session = openSession(options);
  const { name } = parseDatabase(named);
  const id = { namespace: session.namespace, name };
  let database: KubeObject | undefined;
  for (const kind of PROTECTABLE_KINDS) database ??= await session.kube.get(kind, id);
  if (!database) throw await notFound(session, DATABASE_KINDS, name);
  const preview = await previewRetention(session.kube, refOf(database), now, { withSizes: true });
  await show(preview, options, () => {
    const { rules, dryRun, problems, items } = preview;
    const rows = items.map(({ keep, type, name, at, bytes, message }) => {
      return [
        keep ? "keep" : "DELETE",
        type,
        name,
        showTime(at),
        bytes === undefined ? "" : formatBytes(bytes),
        message,
      ];
    });
    const none = problems.length > 0 ? "No rule of retention is in effect." : "No retention is set.";
    print(rules.length > 0 ? `Retention keeps: ${rules.join("; ")}.` : none);
    if (dryRun) print("The policy's retention is a dry run, so nothing is deleted.");
    if (rows.length > 0) print("", ...columns([["VERDICT", "TYPE", "NAME", "TIME", "SIZE", "WHY"], ...rows]));
    if (problems.length > 0) print("", ...problems);
  });
  return EXIT.ok;
}

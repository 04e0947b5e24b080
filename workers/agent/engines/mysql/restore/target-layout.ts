import { messageOf, Refusal } from "../../../../../shared/errors.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import { connectFirst } from "../server/roles.ts";
import { isCertificateRefusal, QUERY_TIMEOUT_MS, type Session } from "../server/session.ts";
import type { RestoreInput } from "./request.ts";

/** Fixed when a data folder is made. Under another value a server does not start, or does not find its tables. */
const FIXED = ["lower_case_table_names", "innodb_page_size"];

/** What the server that will open the restored data runs with. Empty if none answers. */
export async function readTargetLayout(
  { target }: Pick<RestoreInput, "target">,
  context: AgentContext,
): Promise<Record<string, string>> {
  if (!target) return {};
  let session: Session | undefined;
  try {
    ({ session } = await connectFirst(target, context.readSecret));
    return await session.globals("VARIABLES", FIXED, QUERY_TIMEOUT_MS);
  } catch (error) {
    // The restored server would be refused too, and its new timeline go unrecorded.
    if (isCertificateRefusal(error)) throw error;
    // The restore goes on, since it may be meant to replace a broken database.
    context.report({ message: `Could not read the database's settings: ${messageOf(error)}` });
    return {};
  } finally {
    session?.destroy();
  }
}

export function refuseOtherLayout(backup: Record<string, string>, target: Record<string, string>): void {
  const name = FIXED.find((one) => backup[one] && target[one] && backup[one] !== target[one]);
  if (!name) return;
  throw new Refusal(
    "IncompatibleSettings",
    `The backup's files were made with ${name}=${backup[name]}, and this cluster runs with ${target[name]}. Restore it into a new cluster that has ${name}=${backup[name]} in its configuration.`,
  );
}

import { messageOf, Refusal } from "../../../shared/errors.ts";
import { isCertificateRefusal } from "../engines/access.ts";
import type { EngineContext } from "../engines/engine.ts";
import type { RestoreInput } from "./request.ts";

/** What the server that will open the restored data runs with. Empty if none answers. */
export async function readTargetLayout(
  { target }: Pick<RestoreInput, "target">,
  context: EngineContext,
): Promise<Record<string, string>> {
  try {
    return (target && (await context.engine.server.readLayout?.(target, context))) ?? {};
  } catch (error) {
    // The restored server would be refused too, and its new timeline go unrecorded.
    if (isCertificateRefusal(error)) throw error;
    // The restore goes on, since it may be meant to replace a broken database.
    context.report({ message: `Could not read the database's settings: ${messageOf(error)}` });
    return {};
  }
}

export function refuseOtherLayout(backup: Record<string, string>, target: Record<string, string>): void {
  const name = Object.keys(target).find((one) => backup[one] && target[one] && backup[one] !== target[one]);
  if (!name) return;
  throw new Refusal(
    "IncompatibleSettings",
    `The backup's files were made with ${name}=${backup[name]}, and this cluster runs with ${target[name]}. Restore it into a new cluster that has ${name}=${backup[name]} in its configuration.`,
  );
}

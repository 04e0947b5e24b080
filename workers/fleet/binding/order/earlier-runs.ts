import { isDeepStrictEqual } from "node:util";
import { DRY_RUN } from "../../../../shared/resources/annotations.ts";
import type { Work } from "../../../../shared/resources/fleet/resource-binding.ts";
import { isOperation } from "../kinds.ts";
import { memberOf, TEMPLATE_UID } from "../names.ts";
import { type Manifest, manifestOf } from "../works/manifest.ts";

/**
 * The members whose Work is of an operation's template as it was before, and why. An operation runs once, so its result
 * says nothing of the new template. Nor is it run again unasked: a hub that is restored gives every template a new uid.
 */
export function earlierRuns(manifest: Manifest, uid: string, works: readonly Work[]): Map<string, string> {
  const request = (one?: Manifest): unknown => [one?.spec, one?.metadata.annotations?.[DRY_RUN]];
  const isEarlier = (work: Work): boolean =>
    (work.metadata.annotations?.[TEMPLATE_UID] ?? uid) !== uid ||
    !isDeepStrictEqual(request(manifestOf(work)), request(manifest));
  return new Map(
    (isOperation(manifest) ? works.filter(isEarlier) : []).map((work) => [
      memberOf(work),
      `The template was changed or made again after it was sent. To run it anew, delete the Work ${work.metadata.namespace}/${work.metadata.name}.`,
    ]),
  );
}

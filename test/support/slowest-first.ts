import { BaseSequencer, type TestSpecification } from "vitest/node";

const SLOW = /test\/(e2e|infra|workers\/(operations\/upgrade|fleet\/machines|protection\/status))\/.*\.real\.test\.ts$/;

/** A fresh clone has no record of times, and a slow file that starts last leaves a core idle. */
export class SlowestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const rank = ({ moduleId }: TestSpecification) => (SLOW.test(moduleId) ? 0 : 1);
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}

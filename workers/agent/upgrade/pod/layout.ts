/** How a database lies on the volumes of a pod that Refloat does not run. */
export interface Layout {
  /** The folder that the pod's server starts on. It may hold `{version}`. */
  home: string;
  /** On the same filesystem: where data folders lie while no server may start on them, and scratch space. */
  shelf: string;
  /** PostgreSQL's programs, with `{version}`. By default the usual places are tried. */
  programs?: string;
  /** For a task that needs the files to itself: when no pod was seen to run, in ms. */
  stoppedAt?: number;
}

export function homeOf({ home }: Layout, version: number): string {
  return home.replaceAll("{version}", String(version));
}

export function shelvedPath({ shelf }: Layout, version: number): string {
  return `${shelf}/pg${version}`;
}

import { basename } from "node:path";

const LEADING = /^(-n|--namespace|--context|--kubeconfig|-o|--output)(=.*)?$|^-[no].+$/;

/** The command's name as the user would type it. kubectl starts a plugin, and its completion, under these names. */
export function commandName(argv = process.argv): string {
  return /^kubectl(_complete)?-refloat$/.test(basename(argv[1] ?? "")) ? "kubectl refloat" : "refloat";
}

/** The arguments, with kubectl's habits put into the form that the parser takes. */
export function argumentsOf(argv: readonly string[]): string[] {
  const given = argv.slice(2);
  if (basename(argv[1] ?? "") === "kubectl_complete-refloat") return ["__complete", "--", ...given];
  return withCommandFirst(given).flatMap((word) => {
    if (word === "--dry-run=client") return "--dry-run";
    return /^-[no]=/.test(word) ? [word.slice(0, 2), word.slice(3)] : word;
  });
}

/** `-n shop status` becomes `status -n shop`. */
export function withCommandFirst(words: readonly string[]): string[] {
  let at = 0;
  for (let flag = LEADING.exec(words[0] ?? ""); flag; flag = LEADING.exec(words[at] ?? ""))
    at += flag[1] && !flag[2] ? 2 : 1;
  return [...words.slice(at, at + 1), ...words.slice(0, at), ...words.slice(at + 1)];
}

/** A bucket's URL, where a command takes that or a name. */
export function isUrl(text: string | undefined): text is `${string}://${string}` {
  return text?.includes("://") ?? false;
}

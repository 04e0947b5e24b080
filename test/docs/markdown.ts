import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { CHECKOUT } from "../../infra/bootstrap/checkout.mjs";

const FENCED = /^ *```(\w*)\n(.*?)^ *```$/gms;

/** The Markdown files at the root and in docs/, as paths from the root. */
export const PAGES = [".", "docs"].flatMap((folder) =>
  readdirSync(join(CHECKOUT, folder))
    .filter((name) => name.endsWith(".md"))
    .map((name) => join(folder, name)),
);

export function readPage(page: string): string {
  return readFileSync(join(CHECKOUT, page), "utf8");
}

export function codeBlocks(text: string, ...languages: string[]): string[] {
  return [...text.matchAll(FENCED)].flatMap(([, language, code]) => (languages.includes(language) ? [code] : []));
}

export function withoutCodeBlocks(text: string): string {
  return text.replace(FENCED, "");
}

/** As GitHub makes it of a heading. */
export function anchorOf(heading: string): string {
  return heading
    .toLowerCase()
    .replace(/[^\p{L}\p{N}_ -]/gu, "")
    .replaceAll(" ", "-");
}

/** The cells are plain text but for code spans, so anything that Markdown would take for markup is escaped. */
export function table(header: string[], rows: string[][]): string {
  const escaped = (cell: string) =>
    cell.replace(/`[^`]*`|[*<]/g, (found) => (found.length > 1 ? found : `\\${found}`)).replaceAll("|", "\\|");
  const line = (cells: string[]) => `| ${cells.map(escaped).join(" | ")} |`;
  return [line(header), `|${"---|".repeat(header.length)}`, ...rows.map(line)].join("\n");
}

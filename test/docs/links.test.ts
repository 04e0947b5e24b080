import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { CHECKOUT } from "../../infra/bootstrap/checkout.mjs";
import { anchorOf, PAGES, readPage, withoutCodeBlocks } from "./markdown.ts";

function anchorsIn(page: string): string[] {
  return [...withoutCodeBlocks(readPage(page)).matchAll(/^#+ (.*)$/gm)].map(([, heading]) => anchorOf(heading));
}

/** Inline links and link definitions, without those to other sites. */
function linksIn(page: string): string[] {
  return [...withoutCodeBlocks(readPage(page)).matchAll(/\]\(([^)\s]+)[^)]*\)|^\[[^\]]+\]: (\S+)/gm)]
    .map(([, inline, defined]) => inline ?? defined)
    .filter((link) => !/^[a-z]+:/.test(link));
}

function resolves(page: string, link: string): boolean {
  const [path, anchor] = link.split("#");
  const target = path ? join(dirname(page), path) : page;
  return existsSync(join(CHECKOUT, target)) && (anchor === undefined || anchorsIn(target).includes(anchor));
}

test.each(PAGES)("every relative link of %s leads to a file, and to a heading in it", (page) => {
  expect(linksIn(page).filter((link) => !resolves(page, link))).toEqual([]);
});

test("no page of the manual has two headings with one anchor", () => {
  const repeated = PAGES.filter((page) => dirname(page) === "docs").flatMap((page) =>
    anchorsIn(page).flatMap((anchor, at, all) => (all.indexOf(anchor) < at ? [`${page}#${anchor}`] : [])),
  );
  expect(repeated).toEqual([]);
});

test("the index links to every page of the manual", () => {
  const linked = ["README.md", ...linksIn("docs/README.md")].map((link) => join("docs", link));
  expect(PAGES.filter((page) => dirname(page) === "docs" && !linked.includes(page))).toEqual([]);
});

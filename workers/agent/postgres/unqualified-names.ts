/** Something outside pg_catalog, with no namesake there. */
export interface OwnName {
  kind: "relation" | "function" | "type" | "text search" | "operator";
  name: string;
  schema: string;
}

export interface BodyToken {
  /** In lower case, unless it is a name in quotes. */
  text: string;
  inString: boolean;
}

const STRING_OR_COMMENT = /('[^']*')|--.*|\/\*[\s\S]*?\*\//g;
const TOKEN = /"(?:[^"']|"")+"|[\p{L}_][\p{L}\p{N}_$]*|::|:=|[-+*/<>=~!@#%^&|?]+|\S/gu;
const BEFORE_RELATION = ["from", "join", "update", "into", "table", "only", "using", "::"];
const TAKES_RELATION = /^(nextval|currval|setval|to_regclass)$/;

/** The text of a function. Its strings are read as code too, since they may be executed, or cast to a name. */
export function tokensOf(body: string): BodyToken[] {
  let inString = false;
  return (body.replace(STRING_OR_COMMENT, "$1 ").match(TOKEN) ?? []).map((token) => {
    if (token === "'") inString = !inString;
    const isName = token.length > 1 && token.startsWith('"');
    return { text: isName ? token.slice(1, -1).replaceAll('""', '"') : token.toLowerCase(), inString };
  });
}

/** Those of `own` that the text would look up on the search path. */
export function unqualifiedIn(tokens: BodyToken[], own: OwnName[]): OwnName[] {
  const byName = new Map<string, OwnName[]>();
  for (const one of own) byName.set(one.name, [...(byName.get(one.name) ?? []), one]);
  const texts = tokens.map(({ text }) => text);
  const subqueries = texts.filter(
    (_, at) => texts[at + 1] === "as" && /^(\(|materialized|not)$/.test(texts[at + 2] ?? ""),
  );
  let [inFrom, inDeclare] = [false, false];
  return tokens.flatMap(({ text, inString }, at) => {
    const near = (offset: number): string => texts[at + offset] ?? "";
    const [before, after] = [near(-1), near(1)];
    if (["from", "select", "where", "group", "order", ";"].includes(text)) inFrom = text === "from";
    if (text === "declare" || text === "begin") inDeclare = text === "declare";
    if (before === ".") return [];
    const isWholeString = before === "'" && after === "'";
    const isType =
      before === "::" ||
      (before === "as" && after === ")") ||
      (inDeclare && !inString && before !== "declare" && before !== ";" && /^(;|:=|=|default|not|\[)$/.test(after));
    return (byName.get(text) ?? []).filter(({ kind }) => {
      if (kind === "operator") return !inString && after !== "type" && after !== "rowtype";
      if (kind === "function") return after === "(";
      if (kind === "text search") return isWholeString && near(-2) === "(";
      if (kind === "type") return isType && after !== ".";
      if (isWholeString) return TAKES_RELATION.test(near(-3)) || near(3) === "regclass";
      if (after === "." ? near(3) === "%" : after === "%" || isType) return true;
      return (
        after !== "." && !subqueries.includes(text) && (BEFORE_RELATION.includes(before) || (inFrom && before === ","))
      );
    });
  });
}

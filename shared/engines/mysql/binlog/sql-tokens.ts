export interface Token {
  kind: "word" | "name" | "string" | "sign";
  /** As written. */
  text: string;
}

/** The server runs what a versioned comment holds, so only its marks are dropped. */
const BLANK = /\s+|\/\*M?!\d*|\*\/|\/\*.*?(?:\*\/|$)|(?:--(?=\s)|#)[^\n]*/sy;
const WORD = /[\w$\u0080-\uffff]+/y;

/** SQL that is cut short in a comment or a string ends there. */
export function tokenize(sql: string): Token[] {
  const tokens: Token[] = [];
  const lengthAt = (pattern: RegExp, at: number): number => {
    pattern.lastIndex = at;
    return pattern.exec(sql)?.[0].length ?? 0;
  };
  for (let at = 0; at < sql.length; ) {
    const blank = lengthAt(BLANK, at);
    const first = sql.charAt(at);
    let end = at + (blank || lengthAt(WORD, at));
    let kind: Token["kind"] = "word";
    if (end === at && "`'\"".includes(first)) [kind, end] = [first === "`" ? "name" : "string", quoteEnd(sql, at)];
    else if (end === at) [kind, end] = ["sign", at + 1];
    if (!blank) tokens.push({ kind, text: sql.slice(at, end) });
    at = end;
  }
  return tokens;
}

/** Where a name is expected, double quotes are those of ANSI_QUOTES. */
export function nameOf({ kind, text }: Token): string {
  const quote = text.charAt(0);
  return kind === "word" ? text : text.slice(1, -1).replaceAll(quote + quote, quote);
}

function quoteEnd(sql: string, start: number): number {
  const quote = sql[start];
  for (let at = start + 1; at < sql.length; at++) {
    if (sql[at] === "\\" && quote !== "`") at++;
    else if (sql[at] === quote && sql[++at] !== quote) return at;
  }
  return sql.length;
}

// Inspects the text of an application's SQL statement. Each check takes linear time.

/** Returns the statement without its leading whitespace, semicolons and comments. */
function fromFirstWord(text: string, nestsComments: boolean): string {
  // PostgreSQL, which nests comments, also ends a line at a carriage return.
  const blank = nestsComments ? /[\s;]+|--[^\n\r]*/y : /[\s;]+|--[^\n]*/y;
  const delimiter = nestsComments ? /\/\*|\*\//g : /\*\//g;
  for (let at = 0; ; ) {
    blank.lastIndex = at;
    if (blank.test(text)) at = blank.lastIndex;
    else if (!text.startsWith("/*", at)) return text.slice(at);
    else {
      delimiter.lastIndex = at + 2;
      for (let depth = 1; depth > 0; ) {
        const [found] = delimiter.exec(text) ?? [];
        if (!found) return "";
        depth += found === "/*" ? 1 : -1;
      }
      at = delimiter.lastIndex;
    }
  }
}

export function endsTransaction(text: string, nestsComments: boolean): boolean {
  const words = fromFirstWord(text, nestsComments);
  if (/^prepare\b/i.test(words))
    return /^transaction\b/i.test(fromFirstWord(words.slice("prepare".length), nestsComments));
  return /^(begin|start|commit|end|rollback|abort|savepoint|release)\b/i.test(words);
}

/** Whether the table's name is a word of the statement, in quotes or not. */
export function namesTable(text: string, table: string): boolean {
  const name = (table.split(".").at(-1) ?? table).replace(/[^\w]/g, "\\$&");
  return new RegExp(`(?<!\\w)${name}(?!\\w)`, "i").test(text);
}

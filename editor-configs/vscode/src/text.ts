/** Showing text exactly as it is, in places that would read it as markup. */

export function codeBlock(text: string, language = ""): string {
  const fence = "`".repeat(Math.max(3, longestBacktickRun(text) + 1));
  return `${fence}${language}\n${text}\n${fence}`;
}

export function codeSpan(text: string): string {
  const ticks = "`".repeat(longestBacktickRun(text) + 1);
  return `${ticks} ${oneLine(text)} ${ticks}`;
}

export function literal(text: string): string {
  return text.replace(/[!-/:-@[-`{-~]/g, "\\$&").replaceAll("\n", "  \n");
}

/** A picker's row would draw `$(whoami)` as an icon. */
export function rowText(text: string): string {
  return oneLine(text).replace(/\$\([a-z0-9-]+(~[a-z]+)?\)/gi, "\\$&");
}

export function oneLine(text: string): string {
  return text.replaceAll("\n", " ⏎ ");
}

function longestBacktickRun(text: string): number {
  return (text.match(/`+/g) ?? []).reduce((longest, run) => Math.max(longest, run.length), 0);
}

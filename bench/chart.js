// The cases that have a peer, as bars. Each case has its own scale, which its fastest bar fills.
import { cases } from "./cases.js";
import { format } from "./report.js";

const [width, left, longest, line] = [760, 170, 500, 20];
const colours = { foldwork: "#2563eb", raw: "#cbd5e1" };

export function chartOf(results) {
  const parts = [];
  let y = 4;
  for (const [name, { figures }] of Object.entries(results)) {
    if (!cases[name].peers) continue;
    y += line + 8;
    parts.push(`<text x="12" y="${y}" font-weight="600">${cases[name].title}</text>`);
    const rates = Object.entries(figures).map(([who, own]) => [who, own["per second"]]);
    const most = Math.max(...rates.map(([, rate]) => rate));
    for (const [who, rate] of rates) {
      y += line;
      const length = Math.max(1, Math.round((rate / most) * longest));
      parts.push(
        `<text x="${left - 8}" y="${y}" text-anchor="end">${who}</text>`,
        `<rect x="${left}" y="${y - 12}" width="${length}" height="15" fill="${colours[who] ?? "#64748b"}"/>`,
        `<text x="${left + length + 6}" y="${y}">${format(rate)}</text>`,
      );
    }
  }
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${y + line}" font-family="sans-serif" font-size="13" fill="#0f172a">
<title>Operations a second: Foldwork, the bare driver and the peers</title>
<rect width="100%" height="100%" fill="#fff"/>
${parts.join("\n")}
</svg>
`;
}

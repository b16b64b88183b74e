import { percentile } from "./measure.js";

/**
 * A ratio is taken within each round, so that both of its sides saw the same machine.
 * One without a `to` holds the figure itself to its target.
 */
export function summarize(rounds, ratios) {
  const medians = ([name, figures]) => [
    name,
    mapEntries(figures, ([unit]) => [unit, median(rounds.map((round) => round[name][unit]))]),
  ];
  return {
    rounds: rounds.length,
    figures: mapEntries(rounds[0], medians),
    ratios: ratios
      .filter(({ to }) => !to || to in rounds[0])
      .map(({ of, to, unit = "per second", least, most }) => {
        const each = rounds.map((round) => round[of][unit] / (to ? round[to][unit] : 1));
        return { of, to, unit, least, most, each, ratio: median(each) };
      }),
  };
}

export function describe({ rounds, figures, ratios }) {
  const lines = Object.entries(figures).map(([name, own]) => {
    const said = Object.entries(own).map(([unit, value]) => `${format(value)} ${unit}`);
    return name.padEnd(20) + said.join(", ");
  });
  for (const { of, to, unit, least, most, each, ratio } of ratios) {
    const met = ratio >= (least ?? 0) && ratio <= (most ?? Number.POSITIVE_INFINITY);
    const target = least ? `at least ${least}` : most && `at most ${most}`;
    const range = `${format(Math.min(...each))} to ${format(Math.max(...each))} in ${rounds}`;
    const verdict = target ? `; target ${target}: ${met ? "met" : "MISSED"}` : "";
    lines.push(`${to ? `${of} / ${to}` : of}, ${unit}: ${format(ratio)} (${range})${verdict}`);
  }
  return lines.map((line) => `  ${line}`).join("\n");
}

export function format(value) {
  return value.toLocaleString("en", value >= 100 ? whole : { maximumSignificantDigits: 3 });
}

const whole = { maximumFractionDigits: 0 };
const median = (values) => percentile(values, 0.5);
const mapEntries = (object, change) => Object.fromEntries(Object.entries(object).map(change));

import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import uPlot from "uplot";

interface Props {
  readonly title: string;
  /** A text summary of the chart. */
  readonly summary: string;
  readonly times: readonly string[];
  /** The series by name. Each name is also the CSS class that sets the series' colour. */
  readonly series: Readonly<Record<string, readonly (number | null)[]>>;
  /** The allowed intervals between the ticks of the y axis. */
  readonly steps: readonly number[];
  format(value: number): string;
}

const height = 170;

export function Chart({ title, summary, times, series, steps, format }: Props): JSX.Element {
  const figure = useRef<HTMLElement>(null);
  const names = Object.keys(series);
  const seconds = times.map((time) => Date.parse(time) / 1000);
  const data: uPlot.AlignedData = [seconds, ...Object.values(series).map((values) => [...values])];
  useLayoutEffect(() => {
    const container = figure.current?.querySelector<HTMLElement>(".plot");
    if (!container) return undefined;
    // A canvas cannot use CSS colours, so read them from the elements that have them.
    const colourOf = (selector: string, property: "color" | "backgroundColor") => (): string =>
      getComputedStyle(figure.current?.querySelector(selector) ?? container)[property];
    const axis = {
      stroke: colourOf("small", "color"),
      ticks: { show: false },
      font: "11px sans-serif",
    };
    const half = ((seconds[1] ?? 0) - (seconds[0] ?? 0)) / 2;
    const options: uPlot.Options = {
      width: container.clientWidth,
      height,
      legend: { show: false },
      cursor: { show: false },
      scales: {
        x: { range: (_, first, last) => [first - half, last + half] },
        y: { range: (_, _least, most) => [0, Math.max(most ?? 0, 1) * 1.1] },
      },
      axes: [
        {
          ...axis,
          grid: { show: false },
          size: 28,
          space: 70,
          values: half > 3600 ? "{D} {MMM}" : "{HH}:{mm}",
        },
        {
          ...axis,
          grid: { stroke: "#8883", width: 1 },
          incrs: [...steps],
          size: 56,
          values: (_, ticks) => ticks.map(format),
        },
      ],
      series: [
        {},
        ...names.map((name, place) => ({
          fill: colourOf(`.${name} .dot`, "backgroundColor"),
          width: 0,
          points: { show: false },
          paths: uPlot.paths.bars?.(
            names.length === 1 ? { size: [0.7] } : { size: [0.42], align: place === 0 ? -1 : 1 },
          ),
        })),
      ],
    };
    const plot = new uPlot(options, data, container);
    const observer = new ResizeObserver(() =>
      plot.setSize({ width: container.clientWidth, height }),
    );
    observer.observe(container);
    return () => {
      observer.disconnect();
      plot.destroy();
    };
  }, [JSON.stringify(data)]);
  return (
    <figure class="card" ref={figure}>
      <figcaption>
        <h2>{title}</h2>
        {names.map((name) => (
          <small class={name}>
            <i class="dot" /> {name}
          </small>
        ))}
      </figcaption>
      <div class="plot" role="img" aria-label={summary} />
      <small>{summary}</small>
    </figure>
  );
}

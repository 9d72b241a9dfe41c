import { formatNumber } from "@/i18n/format";
import { Chart, useInk } from "./Chart";
import { drawable, lonePoints, smoothed } from "./smoothing";
import { unitFor } from "./units";

const MANY_LINES = 50;
const DIMENSIONS = ["placeAcross", "placeUp", "x", "value"];
const UNSMOOTHED = { tooltip: { show: false }, lineStyle: { width: 1, opacity: 0.25 }, symbol: "none" };
const DOTS = {
  tooltip: { show: false },
  lineStyle: { width: 0 },
  symbol: "circle",
  symbolSize: 6,
  showSymbol: true,
  showAllSymbol: true,
};

export interface Line {
  name: string;
  color: string;
  x: number[];
  values: number[];
}

interface CurveChartProps {
  label: string;
  lines: Line[];
  smoothing?: number;
  isLogarithmic?: boolean;
  startsAtZero?: boolean;
  formatX?: (x: number) => string;
}

type Extent = Record<"min" | "max", number>;

interface Hovered {
  seriesName: string;
  color: string;
  value: [placeAcross: number, placeUp: number, x: number, value: number];
}

export function CurveChart(props: CurveChartProps) {
  const { label, lines, smoothing = 0, isLogarithmic = false, formatX = formatNumber } = props;
  const ink = useInk();
  const across = unitFor([1, ...lines.flatMap(({ x }) => x)]);
  const up = unitFor(
    lines.flatMap(({ values }) => values),
    isLogarithmic,
  );
  // One flat array for a line is far less work for ECharts, and for the garbage collector, than one for each point.
  const placed = (x: number[], values: number[]) => {
    const points = new Float64Array(DIMENSIONS.length * x.length);
    values.forEach((value, index) => {
      const at = x[index] as number;
      points.set([across.place(at), up.place(value), at, value], DIMENSIONS.length * index);
    });
    return points;
  };
  const width = lines.length > MANY_LINES ? 1 : 1.8; // a hairline is drawn many times faster
  const series = lines.flatMap(({ name, color, x, values }) => {
    const line = (x: number[], values: number[], looks: object) => ({
      type: "line",
      name,
      color,
      showSymbol: x.length < 3,
      emphasis: { disabled: true },
      dimensions: DIMENSIONS,
      data: placed(x, values),
      ...looks,
    });
    const shown = drawable(smoothed(values, smoothing), isLogarithmic);
    const lone = lonePoints(shown);
    const atLone = (numbers: number[]) => lone.map((index) => numbers[index] as number);
    return [
      ...(smoothing ? [line(x, drawable(values, isLogarithmic), UNSMOOTHED)] : []),
      line(x, shown, { lineStyle: { width } }),
      ...(lone.length ? [line(atLone(x), atLone(shown), DOTS)] : []),
    ];
  });
  const axis = (formatter: (value: number) => string) => ({
    axisLabel: { color: ink.text, formatter, hideOverlap: true },
    axisLine: { onZero: false, lineStyle: { color: ink.line } },
    axisTick: { show: false },
    splitLine: { lineStyle: { color: ink.grid } },
  });
  // Rounded out to powers of ten, a log scale would leave most of the chart empty.
  const scale = isLogarithmic
    ? {
        type: "log",
        min: ({ min }: Extent) => toOneDigit(min, Math.floor),
        max: ({ max }: Extent) => toOneDigit(max, Math.ceil),
      }
    : { type: "value", scale: !props.startsAtZero };
  const option = {
    grid: { left: 4, right: 16, top: 12, bottom: 4 },
    xAxis: { ...axis(props.formatX ?? across.label), type: "value", min: "dataMin", max: "dataMax", minInterval: 1 },
    yAxis: { ...axis(up.label), ...scale },
    dataZoom: [{ type: "inside", zoomOnMouseWheel: "ctrl", preventDefaultMouseMove: false }],
    tooltip: {
      trigger: "axis",
      confine: true,
      backgroundColor: ink.paper,
      borderColor: ink.line,
      textStyle: { fontSize: 12, color: ink.text },
      formatter: (points: Hovered[]) => tooltip(points, formatX),
    },
    series,
  };
  return <Chart label={label} option={option} height={240} />;
}

function toOneDigit(value: number, round: (value: number) => number): number {
  const unit = 10 ** Math.floor(Math.log10(value));
  return Number((round(value / unit) * unit).toPrecision(1));
}

/** Built from elements, since ECharts would take a text for HTML, and the names are the users'. */
function tooltip(points: Hovered[], formatX: (x: number) => string): HTMLElement {
  const box = document.createElement("div");
  box.textContent = formatX(points[0]?.value[2] ?? 0);
  for (const { seriesName, color, value } of points.slice(0, 12)) {
    const [row, dot] = [document.createElement("div"), document.createElement("span")];
    dot.textContent = "● ";
    dot.style.color = color;
    row.append(dot, `${Number.isNaN(value[3]) ? "–" : formatNumber(value[3])} · ${seriesName}`);
    box.append(row);
  }
  return box;
}

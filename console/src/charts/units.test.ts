import { init } from "echarts";
import { expect, test } from "vitest";
import { formatNumber } from "@/i18n/format";
import { unitFor } from "./units";

const { MAX_VALUE, MIN_VALUE } = Number;

test.each([
  ["value", [1, 1e308, -1e308]],
  ["value", [MAX_VALUE]],
  ["value", [-MAX_VALUE, MAX_VALUE]],
  ["value", [0, 1e-30]],
  ["value", [0, MIN_VALUE]],
  ["value", [1e-8, 1.0000000000000002e-8]],
  ["log", [MIN_VALUE, MAX_VALUE]],
])("a %s axis has a place in the chart for each of %j", (type, values) => {
  const { place, label } = unitFor(values, type === "log");
  const chart = init(null, null, { renderer: "svg", ssr: true, width: 400, height: 240 });
  chart.setOption({
    xAxis: { type: "value" },
    yAxis: { type, scale: true, axisLabel: { formatter: label } },
    series: [{ type: "line", data: values.map((value, step) => [step, place(value)]) }],
  });
  for (const value of values) {
    const height = chart.convertToPixel({ yAxisIndex: 0 }, place(value));
    expect(height).toBeGreaterThan(0);
    expect(height).toBeLessThan(240);
  }
  expect(chart.renderToSVGString()).not.toMatch(/NaN|Infinity/);
  chart.dispose();
});

test("labels give the numbers back", () => {
  const { place, label } = unitFor([2.5e-30]);
  expect([label(place(2.5e-30)), formatNumber(MAX_VALUE)]).toEqual(["2.5e-30", "1.798e+308"]);
});

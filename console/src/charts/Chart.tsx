import { useComputedColorScheme } from "@mantine/core";
import { BarChart, LineChart, ParallelChart } from "echarts/charts";
import { DataZoomInsideComponent, GridComponent, ParallelComponent, TooltipComponent } from "echarts/components";
import { type EChartsCoreOption, type EChartsType, init, use as register } from "echarts/core";
import { CanvasRenderer } from "echarts/renderers";
import { useEffect, useRef } from "react";

register([
  BarChart,
  CanvasRenderer,
  DataZoomInsideComponent,
  GridComponent,
  LineChart,
  ParallelChart,
  ParallelComponent,
  TooltipComponent,
]);

const INKS = {
  light: { text: "#636c76", line: "#ced4da", grid: "#eef0f2", paper: "#ffffff" },
  dark: { text: "#a0a4a8", line: "#555555", grid: "#333333", paper: "#2e2e2e" },
};

export function useInk() {
  return INKS[useComputedColorScheme()];
}

export function Chart({ label, option, height }: { label: string; option: EChartsCoreOption; height: number }) {
  const element = useRef<HTMLDivElement>(null);
  const chart = useRef<EChartsType>(null);
  useEffect(() => {
    const box = element.current as HTMLDivElement;
    const drawn = init(box);
    // It also reports the first size, and resizing draws everything again.
    const observer = new ResizeObserver(() => {
      if (box.clientWidth !== drawn.getWidth() || box.clientHeight !== drawn.getHeight()) drawn.resize();
    });
    observer.observe(box);
    chart.current = drawn;
    return () => {
      observer.disconnect();
      drawn.dispose();
    };
  }, []);
  useEffect(() => {
    // Merging keeps the zoom while new points arrive.
    chart.current?.setOption({ animation: false, ...option }, { replaceMerge: ["series", "yAxis", "parallelAxis"] });
  }, [option]);
  return <div ref={element} role="img" aria-label={label} style={{ height, overflow: "hidden" }} />;
}

import { expect, test } from "vitest";
import { drawable, lonePoints, smoothed } from "./smoothing";

test("smoothing starts at the first value, and passes over NaN", () => {
  expect(smoothed([3, Number.NaN, 6], 0.5)).toEqual([3, Number.NaN, 5]);
  expect(smoothed([3, 1, 2], 0)).toEqual([3, 1, 2]);
  expect(smoothed([1e308, 1e308], 0.9)).toEqual([1e308, 1e308]);
});

test("a point with a gap on each side is lone", () => {
  expect(lonePoints([1, NaN, 0, NaN, 3, 4, NaN])).toEqual([0, 2]);
});

test("a log scale has gaps where it cannot draw", () => {
  expect(drawable([1, 0, Infinity], false)).toEqual([1, 0, NaN]);
  expect(drawable([1, 0, Infinity], true)).toEqual([1, NaN, NaN]);
});

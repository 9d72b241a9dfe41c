/** TensorBoard's moving average, which is not drawn towards zero at the start. NaN and infinities stay as they are. */
export function smoothed(values: readonly number[], weight: number): number[] {
  let [mean, total] = [0, 0];
  return values.map((value) => {
    if (!Number.isFinite(value)) return value;
    total = total * weight + 1;
    mean = mean - mean / total + value / total; // a sum of huge values would overflow
    return mean;
  });
}

/** The indexes of the points that no line reaches, since there is a gap on each side. */
export function lonePoints(values: readonly number[]): number[] {
  const isDrawn = (index: number) => Number.isFinite(values[index]);
  return [...values.keys()].filter((index) => isDrawn(index) && !isDrawn(index + 1) && !isDrawn(index - 1));
}

/** What an axis cannot show becomes NaN, which is a gap in the line. */
export function drawable(values: readonly number[], isLogarithmic: boolean): number[] {
  return values.map((value) => (Number.isFinite(value) && (value > 0 || !isLogarithmic) ? value : Number.NaN));
}

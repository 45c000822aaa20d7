/** How many of the first `length` indices pass `isEarly`, which holds for all up to some index and for none after. */
export function countWhile(length, isEarly) {
  let [low, high] = [0, length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isEarly(middle)) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The index of the last of the ascending `values` that is at most `limit`, or -1. */
export function lastUpTo(values, limit) {
  return countWhile(values.length, (index) => values[index] <= limit) - 1;
}

export function total(items, measure) {
  return items.reduce((sum, item) => sum + measure(item), 0);
}

/** The first of the items that measure most. */
export function greatest(items, measure) {
  return items.reduce((best, item) => (measure(item) > measure(best) ? item : best), items[0]);
}

export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

export function overlapping(spans, from, to) {
  return spans.filter((span) => span.end >= from && span.begin <= to);
}


// A pool's chart: a stack of labels, under a strip of what happened.

const STRIP_HEIGHT = 26;
const POOL_HEIGHT = 230;
const BINARY_STEPS = Array.from({ length: 63 }, (_, power) => 2 ** power);
const NOTHING_YET = { time: 0, total: 0, layers: [], holders: [] };

const labelColours = new Map();

/** A label keeps its colour from chart to chart, unless another label of the chart has it. */
function coloursFor(labels) {
  const colours = labels.map(() => null);
  labels.forEach((label, layer) => {
    if (!colours.includes(labelColours.get(label))) colours[layer] = labelColours.get(label) ?? null;
  });
  labels.forEach((label, layer) => {
    if (colours[layer]) return;
    const turn = labelColours.size % PALETTE.length;
    colours[layer] = [...PALETTE.slice(turn), ...PALETTE].find((colour) => !colours.includes(colour));
    if (!labelColours.has(label)) labelColours.set(label, colours[layer]);
  });
  return [...colours, GREY];
}

function triangle(ctx, x) {
  ctx.moveTo(x - 3.5, 1);
  ctx.lineTo(x + 3.5, 1);
  ctx.lineTo(x, 8);
}

function diamond(ctx, x) {
  ctx.moveTo(x, 11);
  ctx.lineTo(x + 4, 15);
  ctx.lineTo(x, 19);
  ctx.lineTo(x - 4, 15);
}

function cross(ctx, x, height) {
  ctx.rect(x - 0.75, 0, 1.5, height);
  ctx.arc(x, 6, 5, 0, 2 * Math.PI);
}

function dashes(ctx, x, height) {
  for (let y = STRIP_HEIGHT - 4; y < height; y += 7) ctx.rect(Math.round(x), y, 1, 3);
}

/** The kinds of thing that are marked on a pool's chart, as far as it has any. */
function happeningsOf(pool) {
  const { collections, marks } = report.processes[pool.process];
  const named = (spans) => (spans.length === 1 && spans[0].count === 1 && spans[0].name ? `: ${spans[0].name}` : "");
  return [
    {
      name: "mark", symbol: "┊", tone: "faint", shape: dashes,
      spans: marks.map(([time, name]) => ({ begin: time, end: time, count: 1, name: report.strings[name] })),
      describe: (spans, count) => `${counted(count, "mark")}: ${spans.slice(0, 4).map((span) => span.name).join(", ")}`,
    },
    {
      name: "eviction", symbol: "▼", tone: "warning", shape: triangle, spans: spansOf(pool.evictions),
      describe: (spans, count) => `${counted(count, "eviction")}, ${size(total(spans, "amount"))}${named(spans)}`,
    },
    {
      name: "GC", symbol: "◆", tone: "collection", shape: diamond, spans: spansOf(pool.is_device ? collections : []),
      describe: (_spans, count) => counted(count, "remote GC"),
    },
    {
      name: "out of memory", symbol: "●", tone: "danger", shape: cross, spans: spansOf(pool.failures),
      describe: (spans, count) => (count === 1
        ? `out of memory: ${size(spans[0].amount)} wanted`
        : `out of memory ${counted(count, "time")}`),
    },
  ].filter((kind) => kind.spans.length > 0);
}

function symbolOf(kind) {
  const made = element("span", "symbol", kind.symbol);
  made.style.color = `var(--${kind.tone})`;
  return made;
}

function drawHappenings(happenings, ctx, place, height) {
  for (const kind of happenings) {
    ctx.fillStyle = theme(kind.tone);
    const pixels = overlapping(kind.spans, shown.min, shown.max).map((span) => Math.round(place(span.begin)));
    // A thicket of marks must not hide the memory behind it.
    ctx.globalAlpha = kind.shape === dashes && pixels.length > 30 ? 0.3 : 1;
    for (const x of new Set(pixels)) {
      ctx.beginPath();
      kind.shape(ctx, x, height);
      ctx.fill();
    }
  }
}

/** The highest state within the pointer's reach. */
function stateAt(states, { from, time, to }) {
  const indexAt = (limit) => Math.max(countUpTo(states, limit, (state) => state.time) - 1, 0);
  const near = states.slice(indexAt(from) + 1, indexAt(to) + 1);
  return near.reduce((best, state) => (state.total > best.total ? state : best), states[indexAt(time)]);
}

function holderRows(state, colours) {
  const rows = state.holders.map(([name, layer, bytes, blocks]) => (
    panelRow(colours[layer], report.strings[name] + (blocks > 1 ? ` ×${number(blocks)}` : ""), size(bytes))
  ));
  const rest = state.total - total(state.holders, 2);
  return rest > 0 ? [...rows, panelRow("transparent", "smaller holders", size(rest))] : rows;
}

function addPoolChart(pool) {
  const { end } = report.processes[pool.process];
  const states = [NOTHING_YET, ...pool.states];
  const peak = states.reduce((best, state) => (state.total > best.total ? state : best));
  const colours = coloursFor(pool.layers);
  const labels = pool.layers.map((name) => report.strings[name]);
  if (states.some((state) => state.layers[labels.length] > 0)) labels.push("other labels");
  const happenings = happeningsOf(pool);

  const drawn = [...states, { ...states.at(-1), time: end }];
  const times = [];
  for (const state of drawn) times.push(Math.max(state.time, (times.at(-1) ?? -1) + 0.01));
  const upTo = (layer) => drawn.map((state) => state.layers.slice(0, layer + 1).reduce((sum, bytes) => sum + bytes, 0));
  // Each layer is filled down to zero, so the tallest goes first.
  const layers = labels.map((_, layer) => layer).reverse();
  const paths = uPlot.paths.stepped({ align: 1 });
  const headroom = (POOL_HEIGHT - 34) / (POOL_HEIGHT - 34 - STRIP_HEIGHT);

  addChart({
    kind: "pool",
    title: pool.title,
    legend: [
      ...labels.map((label, layer) => clipped("", swatch(colours[layer]), label)),
      ...happenings.map((kind) => element("span", "faint", symbolOf(kind), kind.name)),
      ...(pool.is_thinned ? [element("span", "faint", "(down-sampled to the highest moment of each step)")] : []),
    ],
    height: POOL_HEIGHT,
    data: [times, ...layers.map(upTo), drawn.map((state) => state.total)],
    series: [
      ...layers.map((layer) => ({ paths, width: 0, fill: colours[layer] })),
      // The outline shows a spike that is too brief to fill a pixel.
      { paths, width: 1, stroke: () => theme("faint") },
    ],
    yScale: { range: (_plot, _min, max) => [0, Math.max(max, 4) * headroom] },
    yAxis: { incrs: BINARY_STEPS, space: 28, values: (_plot, ticks) => ticks.map((bytes) => size(bytes, 2)) },
    draw: (ctx, place, _width, height) => drawHappenings(happenings, ctx, place, height),
    describe(pointer) {
      if (!pointer) {
        return [panelHeading(size(peak.total), `at its highest, ${elapsed(peak.time)}`), ...holderRows(peak, colours)];
      }
      if (pointer.from > end) return [panelHeading("", "after the end of the recording")];
      const state = stateAt(states, pointer);
      const notes = happenings.flatMap((kind) => {
        const near = overlapping(kind.spans, pointer.from, pointer.to);
        if (near.length === 0) return [];
        return [element("div", "row happening", symbolOf(kind), clipped("name", kind.describe(near, total(near, "count"))))];
      });
      const time = state.time > pointer.from ? state.time : pointer.time;
      return [panelHeading(size(state.total), `at ${pointer.label(time)}`), ...holderRows(state, colours), ...notes];
    },
  });
}

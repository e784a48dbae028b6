// Charts, as SVG.

import { compact, h } from "./dom.js";

const [WIDTH, HEIGHT, LEFT, BOTTOM] = [1000, 170, 48, 22];

/** Axes up to a round number above `most`, around what `draw` makes with the height of a value. */
function frame(
  /** @type {string} */ title,
  /** @type {number} */ most,
  /** @type {(y: (value: number) => number) => any} */ draw,
) {
  const step = 10 ** Math.floor(Math.log10(Math.max(most, 1)));
  const top = step * ([2, 4, 6, 8, 10].find((factor) => factor * step >= most) ?? 10);
  const y = (/** @type {number} */ value) => 8 + (HEIGHT - BOTTOM - 8) * (1 - value / top);
  const grid = [0, top / 2, top].map((value) => [
    h("line", { x1: LEFT, x2: WIDTH, y1: y(value), y2: y(value) }),
    h("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, compact(value)),
  ]);
  return h("svg.chart", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title }, grid, draw(y));
}

const label = (/** @type {number} */ x, /** @type {string} */ text, anchor = "middle") =>
  h("text", { x, y: HEIGHT - 4, "text-anchor": anchor }, text);

/** Items a second, from an execution's samples. Each is of one step, and those of a split add up. */
export function throughput(
  /** @type {{ seconds: number, step: string, read: number }[]} */ samples,
  /** @type {number} */ span,
) {
  /** @type {Map<string, number>} */
  const last = new Map();
  let [since, items] = [samples[0]?.seconds, 0];
  const points = samples.flatMap(({ seconds, step, read }) => {
    items += read - (last.get(step) ?? read);
    last.set(step, read);
    if (seconds - since <= span / 30) return [];
    const point = [seconds, items / (seconds - since)];
    [since, items] = [seconds, 0];
    return [point];
  });
  if (points.length < 2) return null;
  const x = (/** @type {number} */ seconds) => LEFT + ((WIDTH - LEFT) * seconds) / span;
  return frame("Items a second", Math.max(...points.map(([, rate]) => rate)), (y) => {
    const line = points.map(([seconds, rate]) => `${x(seconds).toFixed(1)},${y(rate).toFixed(1)}`).join(" ");
    const area = `M${x(points[0][0])},${y(0)} L${line} V${y(0)}Z`;
    const ticks = [0, 0.25, 0.5, 0.75, 1].map((share) =>
      label(x(share * span), `${+(share * span).toFixed(1)} s`, share === 1 ? "end" : "middle"),
    );
    return [h("path.area", { d: area }), h("path.line", { d: `M${line}` }), ticks];
  });
}

/** A bar for each of the last 30 days. */
export function daily(/** @type {string} */ title, /** @type {Map<string, number>} */ values) {
  const days = Array.from({ length: 30 }, (_, index) =>
    new Date(Date.now() - (29 - index) * 864e5).toISOString().slice(0, 10),
  );
  const width = (WIDTH - LEFT) / days.length;
  return frame(title, Math.max(...days.map((day) => values.get(day) ?? 0)), (y) =>
    days.map((day, index) => {
      const [x, top] = [LEFT + index * width, y(values.get(day) ?? 0)];
      return [
        h("rect", { x: x + 4, y: top, width: width - 8, height: y(0) - top, rx: 2 }),
        index % 5 === 4 && label(x + width / 2, day.slice(5)),
      ];
    }),
  );
}

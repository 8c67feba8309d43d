// A line chart of the last few minutes.

/**
 * @typedef {{at: number, value: number}} Point `at` is in milliseconds since 1970.
 * @typedef {{label: string, color: string, points: Point[]}} Line `color` is a class.
 */
import { number, t } from "../language/index.js";
import { h } from "./dom.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [960, 230, 48, 940, 22, 204];
/** The longest time that a chart shows, in milliseconds. */
export const KEPT = 240_000;
/** Points further apart than this are not joined: nothing is known of the time between. */
const GAP = 12_000;
const QUARTERS = [0, 0.25, 0.5, 0.75, 1];

/**
 * @param {string} title
 * @param {Line[]} lines
 * @param {string} unit
 * @param {{at: number, label: string}[]} [marks]
 */
export function chart(title, lines, unit, marks = []) {
  const now = Date.now();
  const all = lines.flatMap((line) => line.points);
  const age = now - Math.min(now, ...all.map((point) => point.at));
  const span = [KEPT / 4, KEPT / 2].find((span) => age <= span) ?? KEPT;
  const top = roundUp(Math.max(4, ...all.map((point) => point.value)));
  const x = (/** @type {number} */ at) => RIGHT - ((now - at) / span) * (RIGHT - LEFT);
  const y = (/** @type {number} */ value) => BOTTOM - (value / top) * (BOTTOM - TOP);
  const isShown = (/** @type {{at: number}} */ { at }) => now - at <= span;

  const axes = QUARTERS.flatMap((part) => {
    const [level, ago] = [y(part * top), part * span];
    const time = ago ? t("{n} s ago", { n: ago / 1000 }) : t("now");
    return [
      h("line.grid", { x1: LEFT, x2: RIGHT, y1: level, y2: level }),
      h("text", { x: LEFT - 8, y: level + 4, "text-anchor": "end" }, number(part * top) + unit),
      h("text", { x: x(now - ago), y: HEIGHT - 6, "text-anchor": "middle" }, time),
    ];
  });
  const flags = marks
    .filter(isShown)
    .flatMap(({ at, label }) => [
      h("line.mark", { x1: x(at), x2: x(at), y1: TOP - 4, y2: BOTTOM }),
      h("text", { x: x(at), y: TOP - 9, "text-anchor": "end" }, label),
    ]);
  const paths = lines.map(({ color, points }) => {
    const steps = points.filter(isShown).map(({ at, value }, index, shown) => {
      const to = `${x(at).toFixed(1)} ${y(value).toFixed(1)}`;
      return at - (shown[index - 1]?.at ?? 0) > GAP ? `M${to}h0` : `L${to}`;
    });
    return h("path", { class: color, d: steps.join("") });
  });
  const legend = lines.map(({ label, color, points }) => {
    const last = points.findLast(({ at }) => now - at <= GAP);
    const value = h("b", {}, last ? number(last.value) + unit : "–");
    return h("span.key", { class: color }, label, " ", value);
  });
  return h(
    "figure.chart",
    {},
    h("figcaption", {}, h("span.label", {}, title), legend),
    h("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title }, [
      h("g", {}, axes),
      h("g", {}, flags),
      h("g", {}, paths),
    ]),
  );
}

/** The next number whose quarters are round. @param {number} value */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return ([1, 2, 4, 6, 8].find((step) => step * power >= value) ?? 10) * power;
}

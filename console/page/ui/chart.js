// A line chart of the last few minutes. Places are in percent, so its text keeps its size at any width.

/**
 * @typedef {{at: number, value: number}} Point `at` is in milliseconds since 1970.
 * @typedef {{label: string, color: string, points: Point[]}} Line `color` is a class.
 */
import { locale, number, t } from "../language/index.js";
import { h } from "./dom.js";

/** The longest time that a chart shows, in milliseconds. */
export const KEPT = 240_000;
/** Points further apart than this are not joined: nothing is known of the time between. */
const GAP = 12_000;
/** How long the latest point stands for now. */
const RECENT = 5000;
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
  const x = (/** @type {number} */ at) => 100 - (100 * (now - at)) / span;
  const y = (/** @type {number} */ value) => 100 - (100 * value) / top;
  const isShown = (/** @type {{at: number}} */ { at }) => now - at <= span;

  const levels = QUARTERS.flatMap((part) => {
    const level = `${y(part * top)}%`;
    const label = (part * top).toLocaleString(locale(), {
      notation: "compact",
      maximumFractionDigits: 1,
    });
    return [
      h("line.grid", { x1: 0, x2: "100%", y1: level, y2: level }),
      h("text", { x: -8, y: level, dy: 4, "text-anchor": "end" }, label + unit),
    ];
  });
  const times = ["end", "middle", "start"].map((anchor, halves) => {
    const ago = (halves * span) / 2;
    const place = { x: `${x(now - ago)}%`, y: "100%", dy: 18, "text-anchor": anchor };
    return h("text", place, ago ? t("{n} s ago", { n: ago / 1000 }) : t("now"));
  });
  const flags = marks.filter(isShown).flatMap(({ at, label }) => {
    const place = `${x(at)}%`;
    return [
      h("line.mark", { x1: place, x2: place, y1: -4, y2: "100%" }),
      h("text", { x: place, y: -9, "text-anchor": "end" }, label),
    ];
  });
  const paths = lines.map(({ color, points }) => {
    const steps = points.filter(isShown).map(({ at, value }, index, shown) => {
      const to = `${x(at).toFixed(2)} ${y(value).toFixed(2)}`;
      return at - (shown[index - 1]?.at ?? 0) > GAP ? `M${to}h0` : `L${to}`;
    });
    return h("path", { class: color, d: steps.join("") });
  });
  const legend = lines.map(({ label, color, points }) => {
    const last = points.findLast(({ at }) => now - at <= RECENT);
    const value = h("b", {}, last ? number(last.value) + unit : "–");
    return h("span.key", { class: color }, label, " ", value);
  });
  return h(
    "figure.chart",
    {},
    h("figcaption", {}, h("span.label", {}, title), legend),
    h("svg", { role: "img", "aria-label": title }, [
      h("g", {}, levels, times),
      h("g", {}, flags),
      h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, paths),
    ]),
  );
}

/** The next number whose quarters are round. @param {number} value */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return ([1, 2, 4, 6, 8].find((step) => step * power >= value) ?? 10) * power;
}

/**
 * @import { Slice } from "../types.js"
 * @import { Child } from "./dom.js"
 */
import { t } from "../language/index.js";
import { button, input } from "./controls.js";
import { h } from "./dom.js";

const PAGE_SIZE = 50;

/** A list of any length, filtered and shown a page at a time. As JSON, it asks the server for that. */
export class Listing {
  filter = "";
  page = 0;

  /** @param {string} label */
  search(label) {
    /** @param {string} filter */
    const set = (filter) => Object.assign(this, { filter, page: 0 });
    return input(this.filter, set, { type: "search", placeholder: label, "aria-label": label });
  }

  showEnd() {
    Object.assign(this, { filter: "", page: Number.MAX_SAFE_INTEGER });
  }

  /**
   * Shows a list that the page has whole.
   * @template T
   * @param {T[]} all
   * @param {(item: T) => string} textOf What the filter looks in.
   * @param {(items: T[]) => Child} show
   */
  view(all, textOf, show) {
    const wanted = this.filter.trim().toLowerCase();
    const items = wanted ? all.filter((item) => textOf(item).toLowerCase().includes(wanted)) : all;
    const from = PAGE_SIZE * Math.min(this.page, Math.ceil(items.length / PAGE_SIZE) - 1);
    return this.slice(
      { items: items.slice(from, from + PAGE_SIZE), from, total: items.length },
      show,
    );
  }

  /**
   * Shows the part of a list that the server has sent.
   * @template T
   * @param {Slice<T>} slice
   * @param {(items: T[]) => Child} show
   */
  slice({ items, from, total }, show, size = PAGE_SIZE) {
    if (total === 0) return h("p.empty", {}, t("Nothing matches the filter."));
    const [page, last] = [from / size, Math.ceil(total / size) - 1];
    /** @param {string} label @param {number} to */
    const turn = (label, to) => {
      const isThere = to >= 0 && to <= last;
      return button(label, () => isThere && Object.assign(this, { page: to }), {
        "aria-disabled": !isThere,
      });
    };
    const range = t("{from}–{to} of {n}", { from: from + 1, to: from + items.length, n: total });
    const pager = h(
      "div.pager",
      {},
      range,
      turn(t("Previous"), page - 1),
      turn(t("Next"), page + 1),
    );
    return h("div", {}, show(items), last > 0 && pager);
  }
}

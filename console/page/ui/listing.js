/** @import { Child } from "./dom.js" */
import { t } from "../language/index.js";
import { button, input } from "./controls.js";
import { h } from "./dom.js";

const PAGE_SIZE = 50;

/** A list of any length, filtered and shown a page at a time. */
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
    Object.assign(this, { filter: "", page: Number.POSITIVE_INFINITY });
  }

  /**
   * @template T
   * @param {T[]} all
   * @param {(item: T) => string} textOf What the filter looks in.
   * @param {(items: T[]) => Child} show
   */
  view(all, textOf, show) {
    const wanted = this.filter.trim().toLowerCase();
    const items = wanted ? all.filter((item) => textOf(item).toLowerCase().includes(wanted)) : all;
    if (items.length === 0) return h("p.empty", {}, t("Nothing matches the filter."));
    const last = Math.ceil(items.length / PAGE_SIZE) - 1;
    this.page = Math.max(0, Math.min(this.page, last));
    const from = this.page * PAGE_SIZE;
    const shown = items.slice(from, from + PAGE_SIZE);
    const range = { from: from + 1, to: from + shown.length, n: items.length };
    const pager = h(
      "div.pager",
      {},
      t("{from}–{to} of {n}", range),
      button(t("Previous"), () => this.page--, { "aria-disabled": this.page === 0 }),
      button(t("Next"), () => this.page++, { "aria-disabled": this.page === last }),
    );
    return h("div", {}, show(shown), last > 0 && pager);
  }
}

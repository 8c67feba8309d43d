/**
 * @import { Phrase } from "../language/index.js"
 * @import { Who } from "../types.js"
 */
import { t } from "../language/index.js";
import { field, input } from "../ui/controls.js";
import { h } from "../ui/dom.js";

/** @type {[keyof Who, label: Phrase, example: string][]} */
const FIELDS = [
  ["share", "How many", "2, 25%"],
  ["labels", "With the labels", "zone=a"],
  ["networks", "In the networks", "10.0.1.0/24"],
  ["instances", "And these, by id", "web-1, web-2"],
];

/** The fields that say who takes part in a rollout. The server reads them. */
export class Selector {
  /** @param {string} share @param {() => void} changed */
  constructor(share, changed) {
    /** @type {Who} */
    this.who = { share, labels: "", networks: "", instances: "" };
    this.changed = changed;
  }

  view() {
    const fields = FIELDS.map(([name, label, example]) => {
      /** @param {string} value */
      const set = (value) => {
        this.who[name] = value;
        this.changed();
      };
      const placeholder = t("e.g. {example}", { example });
      return field(t(label), input(this.who[name], set, { name, placeholder }));
    });
    return h("div.fields.narrow", {}, fields);
  }
}

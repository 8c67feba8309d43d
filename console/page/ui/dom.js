// The page is a function of its state. This draws it, and changes only the nodes that differ, so
// that focus, typing and selection survive the live updates. A string always becomes a text node.

/**
 * @typedef {(event: Event) => unknown} Handler
 * @typedef {Record<string, string | number | boolean | null | undefined | Handler>} Props
 * @typedef {{tag: string, props: Props, children: Child[]}} View
 * @typedef {View | string | number | false | null | undefined} Child
 */

const SVG_TAGS = new Set(["svg", "g", "line", "path", "text"]);

/** @type {WeakMap<Node, View>} */
const drawn = new WeakMap();
/** @type {Element[]} */
const created = [];
let draw = () => {};
let scheduled = false;

/**
 * An element. A prop `onNAME` handles an event, and the page is drawn again after it; the event
 * `mount` comes once the element is in the page. Another `key` makes it another element.
 * @param {string} selector A tag and its classes, as in `p.hint`.
 * @param {Props} props
 * @param {(Child | Child[])[]} children
 * @returns {View}
 */
export function h(selector, props = {}, ...children) {
  const [tag = "div", ...classes] = selector.split(".");
  const names = [...classes, props.class].filter(Boolean).join(" ");
  return { tag, props: { ...props, class: names || null }, children: children.flat() };
}

/** @param {Element} root @param {() => Child[]} page */
export function start(root, page) {
  draw = () => {
    scheduled = false;
    const focused = document.activeElement;
    patchChildren(root, page());
    for (const element of created.splice(0)) element.dispatchEvent(new Event("mount"));
    // Otherwise a keyboard would start again from the top of the page.
    if (!focused?.isConnected && document.activeElement === document.body) {
      const around = root.querySelector("dialog") ?? root.querySelector("main");
      around?.focus({ preventScroll: true });
    }
  };
  draw();
}

export function redraw() {
  if (!scheduled) queueMicrotask(draw);
  scheduled = true;
}

/** @param {Element} parent @param {Child[]} children */
function patchChildren(parent, children) {
  const nodes = [...parent.childNodes];
  for (const [index, child] of children.entries()) {
    const old = nodes[index];
    const node = child && typeof child === "object" ? element(old, child) : text(old, child);
    if (!old) parent.append(node);
    else if (node !== old) old.replaceWith(node);
  }
  for (const spare of nodes.slice(children.length)) spare.remove();
}

/** @param {Node | undefined} old @param {Exclude<Child, View>} child */
function text(old, child) {
  const node = old instanceof Text ? old : new Text();
  const data = child === false ? "" : String(child ?? "");
  if (node.data !== data) node.data = data;
  return node;
}

/** @param {Node | undefined} old @param {View} view */
function element(old, view) {
  const was = old && drawn.get(old);
  const kept = old instanceof Element && was?.tag === view.tag && was.props.key === view.props.key;
  const node = kept ? old : create(view.tag);
  const before = kept ? was.props : {};
  drawn.set(node, view);
  // The options of a list must be there before its value is set.
  patchChildren(node, view.children);
  for (const name of Object.keys({ ...before, ...view.props })) {
    if (name !== "key" && view.props[name] !== before[name]) setProp(node, name, view.props[name]);
  }
  if (!kept && view.props.onmount) created.push(node);
  return node;
}

/** @param {string} tag @returns {Element} */
function create(tag) {
  return SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
}

/** @param {Element} node @param {string} name @param {Props[string]} value */
function setProp(node, name, value) {
  if (name.startsWith("on")) {
    node.addEventListener(name.slice(2), dispatch);
  } else if ((name === "value" || name === "checked") && name in node) {
    // Setting an equal value would move the caret.
    if (Reflect.get(node, name) !== value) Reflect.set(node, name, value ?? "");
  } else if (value === null || value === undefined || (value === false && !/^aria-/.test(name))) {
    node.removeAttribute(name);
  } else {
    node.setAttribute(name, String(value));
  }
}

/** @this {Element} @param {Event} event */
async function dispatch(event) {
  const handler = drawn.get(this)?.props[`on${event.type}`];
  if (typeof handler !== "function") return;
  const done = handler(event);
  redraw();
  if (done instanceof Promise) await done.finally(redraw);
}

/** A handler that moves the focus to its element. @param {Event} event */
export function takeFocus({ target }) {
  if (target instanceof HTMLElement) target.focus();
}

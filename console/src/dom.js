// Makes elements. No string is ever parsed as markup, so whatever a guest wrote stays text.

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string | Partial<HTMLElementTagNameMap[K]>} properties A string is the class.
 * @param {Child[]} children
 */
export function h(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  Object.assign(made, typeof properties === "string" ? { className: properties } : properties);
  fill(made, ...children);
  return made;
}

/** @param {Element} parent @param {Child[]} children */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flatMap((child) => child || []));
}

/** @param {string} tag @param {Record<string, string>} attributes @param {Node[]} children */
export function svg(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** @type {WeakMap<Element, Map<string, Element>>} */
const drawn = new WeakMap();

/**
 * Gives `parent` one child for each item, and draws only those that are new or have changed. So a
 * refresh disturbs neither the focus nor a selection.
 * @template T
 * @param {Element} parent
 * @param {T[]} items Equal ones share a child.
 * @param {(item: T) => Element} draw
 */
export function sync(parent, items, draw) {
  const focused = document.activeElement;
  const controls = () => [...parent.querySelectorAll("a, button, [tabindex]")];
  const place = focused ? controls().indexOf(focused) : -1;
  const before = drawn.get(parent);
  const after = new Map(
    items.map((item) => {
      const key = JSON.stringify(item);
      return [key, before?.get(key) ?? draw(item)];
    }),
  );
  drawn.set(parent, after);
  const wanted = new Set(after.values());
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of wanted) {
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
  if (place >= 0 && !focused?.isConnected) {
    const heir = controls()[place] ?? controls().at(-1);
    if (heir instanceof HTMLElement) heir.focus();
  }
}

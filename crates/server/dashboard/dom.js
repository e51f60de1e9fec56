// Creates elements, and updates the document to match new ones. Text only ever becomes a text node, so a name
// from the cluster cannot inject markup.

/**
 * Creates an element.
 *
 * `tag` may have classes, as in "div.row". `properties` are assigned to the element, except that `style`
 * holds CSS properties, `attributes` holds attributes, and `key` tells the element from its siblings in a
 * `Patch`. `children` may be nested arrays. Falsy ones other than 0 are left out, so `condition && child` adds
 * a child conditionally.
 */
export function el(tag, properties, ...children) {
  const [name, ...classes] = tag.split(".");
  const { style = {}, attributes = {}, key, ...rest } = properties ?? {};
  const element = Object.assign(document.createElement(name), rest);
  element.classList.add(...classes);
  if (key) element.dataset.key = key;
  for (const [property, value] of Object.entries(style)) element.style.setProperty(property, value);
  for (const [attribute, value] of Object.entries(attributes)) element.setAttribute(attribute, value);
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/**
 * The edits that give an element in the document the content of a new one. Nodes that both have stay in the
 * document, and so keep their focus, their selection and their scroll position.
 */
export class Patch {
  #edits = [];
  /** The nodes that the edits remove, move or rewrite. */
  #disturbed = [];

  /** `content` is what `el` takes as children. Nothing changes until `apply` is called. */
  constructor(container, content) {
    this.#diffChildren(container, el("div", null, content));
  }

  /** Whether applying the patch would alter the text that the user has selected. */
  get disturbsSelection() {
    const selection = getSelection();
    if (selection.isCollapsed) return false;
    const range = selection.getRangeAt(0);
    return this.#disturbed.some((node) => range.intersectsNode(node));
  }

  apply() {
    const focused = document.activeElement;
    for (const edit of this.#edits) edit();
    // An element loses the focus when it is moved.
    if (focused !== document.activeElement) focused.focus({ preventScroll: true });
  }

  #diffChildren(parent, wanted) {
    const unmatched = Map.groupBy(parent.childNodes, identity);
    const children = [...wanted.childNodes].map((child) => {
      const existing = unmatched.get(identity(child))?.shift();
      if (!existing) return child;
      if (existing instanceof Text) this.#diffText(existing, child.data);
      else this.#diffElement(existing, child);
      return existing;
    });

    const unplaced = new Set(parent.childNodes);
    for (const child of [...unmatched.values()].flat()) {
      unplaced.delete(child);
      this.#disturbed.push(child);
      this.#edits.push(() => child.remove());
    }
    for (const child of children) {
      const [next = null] = unplaced;
      const isInDocument = unplaced.delete(child);
      if (child === next) continue;
      if (isInDocument) this.#disturbed.push(child);
      this.#edits.push(() => parent.insertBefore(child, next));
    }
  }

  #diffText(node, text) {
    if (node.data === text) return;
    if (!text.startsWith(node.data)) {
      this.#disturbed.push(node);
      this.#edits.push(() => (node.data = text));
    } else {
      this.#edits.push(() => node.appendData(text.slice(node.length)));
    }
  }

  #diffElement(element, wanted) {
    for (const name of new Set([...element.getAttributeNames(), ...wanted.getAttributeNames()])) {
      const value = wanted.getAttribute(name);
      if (value !== element.getAttribute(name)) this.#edits.push(() => setAttribute(element, name, value));
    }
    if (element.onclick !== wanted.onclick) this.#edits.push(() => (element.onclick = wanted.onclick));
    this.#diffChildren(element, wanted);
  }
}

/**
 * Siblings with the same identity are matched in order. A link's target and a button's id are part of it, so
 * that the element with the focus never turns into one that does something else.
 */
function identity(node) {
  if (node instanceof Text) return "text";
  return JSON.stringify([node.tagName, node.className, node.id, node.dataset.key, node.getAttribute("href")]);
}

/** Sets an attribute, or removes it if `value` is null. */
function setAttribute(element, name, value) {
  if (value === null) element.removeAttribute(name);
  // The Content-Security-Policy forbids setting `style` as an attribute.
  else if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

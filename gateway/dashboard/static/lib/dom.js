// The only way in which the page is built. A string always becomes a text node, never markup.

/**
 * `h("a.chip", { href, onclick }, "text", nodes)`. The attributes are optional. A child or an attribute that is `null`
 * or `false` is left out, so `isTrue && h(...)` is the way to write an optional part.
 */
export const h = (selector, ...contents) => create("http://www.w3.org/1999/xhtml", selector, contents);
export const svg = (selector, ...contents) => create("http://www.w3.org/2000/svg", selector, contents);

/** One of weir's own sentences, with `code` in backticks. */
export const prose = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));

function create(namespace, selector, contents) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS(namespace, tag);
  if (contents[0]?.constructor === Object) setAttributes(element, contents.shift());
  if (classes.length) element.classList.add(...classes);
  appendAll(element, contents);
  return element;
}

function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
}

function appendAll(parent, children) {
  for (const child of children.flat(Infinity)) {
    if (child || child === 0) parent.append(child);
  }
}

/** Changes only what differs, so that focus and selection survive an update. Listeners are not carried over. */
export function patch(parent, ...children) {
  const wanted = document.createDocumentFragment();
  appendAll(wanted, children);
  patchChildren(parent, wanted);
}

function patchChildren(parent, wantedParent) {
  const present = [...parent.childNodes];
  const wanted = [...wantedParent.childNodes];
  for (const [index, child] of wanted.entries()) {
    if (index < present.length) patchNode(present[index], child);
    else parent.append(child);
  }
  for (const spare of present.slice(wanted.length)) spare.remove();
}

function patchNode(node, wanted) {
  if (node.isEqualNode(wanted)) return;
  if (node.nodeName !== wanted.nodeName) {
    node.replaceWith(wanted);
  } else if (node.nodeType === Node.TEXT_NODE) {
    node.data = wanted.data;
  } else {
    patchAttributes(node, wanted);
    patchChildren(node, wanted);
  }
}

function patchAttributes(element, wanted) {
  for (const name of element.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) element.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) element.setAttribute(name, value);
}

const valueProperty = (field) => (field.type === "checkbox" ? "checked" : "value");

/** Sets a form's fields from `values`, by name. */
export function fillIn(form, values) {
  for (const field of form.querySelectorAll("[name]")) {
    if (field.name in values) field[valueProperty(field)] = values[field.name];
  }
}

/** The values of the named fields inside `form`. */
export function valuesOf(form) {
  const fields = [...form.querySelectorAll("[name]")];
  return Object.fromEntries(fields.map((field) => [field.name, field[valueProperty(field)]]));
}

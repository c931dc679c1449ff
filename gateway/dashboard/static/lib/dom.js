// The only way in which the page is built. A string always becomes a text node, never markup.

function fill(element, [first, ...rest]) {
  const hasAttributes = first?.constructor === Object;
  for (const [name, value] of Object.entries(hasAttributes ? first : {})) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  for (const child of present(hasAttributes ? rest : [first, ...rest])) element.append(child);
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function create(namespace, selector, contents) {
  const [tag, ...classes] = selector.split(".");
  const element = fill(document.createElementNS(namespace, tag), contents);
  if (classes.length) element.classList.add(...classes);
  return element;
}

/** `h("a.chip", { href }, "text", nodes)`. The attributes are optional, and `null` and `false` are left out. */
export const h = (selector, ...contents) => create("http://www.w3.org/1999/xhtml", selector, contents);
export const svg = (selector, ...contents) => create("http://www.w3.org/2000/svg", selector, contents);

/** Changes only what differs, so that focus and selection survive an update. Listeners are not carried over. */
export function patch(parent, ...children) {
  merge(parent, fill(document.createDocumentFragment(), [children]));
}

function merge(parent, model) {
  const [have, want] = [[...parent.childNodes], [...model.childNodes]];
  want.forEach((wanted, at) => (have[at] ? mend(have[at], wanted) : parent.append(wanted)));
  have.slice(want.length).forEach((spare) => spare.remove());
}

function mend(node, wanted) {
  if (node.isEqualNode(wanted)) return;
  if (node.nodeName !== wanted.nodeName) return node.replaceWith(wanted);
  if (node.nodeType === Node.TEXT_NODE) return void (node.data = wanted.data);
  for (const { name } of [...node.attributes]) if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of wanted.attributes) node.setAttribute(name, value);
  merge(node, wanted);
}

/** Sets a form's fields from `values`, by name. */
export function fillIn(form, values) {
  for (const field of form.querySelectorAll("[name]")) {
    if (field.name in values) field[field.type === "checkbox" ? "checked" : "value"] = values[field.name];
  }
}

/** The values of the named fields inside `form`. */
export function valuesOf(form) {
  const fields = [...form.querySelectorAll("[name]")];
  return Object.fromEntries(
    fields.map((field) => [field.name, field.type === "checkbox" ? field.checked : field.value]),
  );
}

/** One of weir's own sentences, with `code` in backticks. */
export const prose = (text) => text.split("`").map((part, at) => (at % 2 ? h("code", part) : part));

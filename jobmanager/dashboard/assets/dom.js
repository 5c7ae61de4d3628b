// Builds and updates elements. A string is only ever a text node or an attribute's value.

const handlers = ['onclick', 'onsubmit', 'onkeydown', 'onblur', 'onpointerdown', 'onpointermove', 'onpointerleave'];

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (handlers.includes(name)) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value === true ? '' : value);
  }
  element.append(...children.flat(Infinity).filter(child => child !== false && child != null && child !== ''));
  return element;
}

export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

// Makes parent's children like the given ones, in place, so that focus, scrolling and selection survive a refresh.
// An element with an id never turns into another, so a button that has the focus keeps its meaning.
export function patch(parent, children) {
  for (const old of [...parent.children]) {
    if (old.id && !children.some(next => next.id === old.id)) old.remove();
  }
  children.forEach((next, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(next);
    else if ((old.id || '') !== (next.id || '')) old.before(next);
    else if (old.nodeName !== next.nodeName) old.replaceWith(next);
    else if (old.nodeType !== Node.TEXT_NODE) patchElement(old, next);
    else if (old.data !== next.data) old.data = next.data;
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

function patchElement(old, next) {
  for (const name of old.getAttributeNames()) {
    if (!next.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of handlers) old[name] = next[name];
  patch(old, [...next.childNodes]);
}

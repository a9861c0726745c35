// Making elements, and the frame of a page. Strings only ever become text nodes and attributes.

/** @typedef {Node | string | null | false} Child */
/** @typedef {Record<string, string | number | boolean | null | EventListener>} Attributes */

/**
 * @template {Element} T
 * @param {T} node
 * @param {Attributes} attributes A function listens to the event of its name.
 * @param {(Child | Child[])[]} children
 * @return {T}
 */
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') {
      node.addEventListener(name, value);
    } else if (value !== null) {
      node.setAttribute(name, String(value));
    }
  }
  for (const child of children.flat()) {
    if (child) node.append(child);
  }
  return node;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {...(Child | Child[])} children
 * @return {HTMLElementTagNameMap[Tag]}
 */
function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {...(Child | Child[])} children
 * @return {SVGElement}
 */
function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

/**
 * @param {Element} node
 * @param {...(Child | Child[])} children
 */
function refill(node, ...children) {
  node.replaceChildren();
  fill(node, {}, children);
}

/**
 * @param {string} id Of the document, or of a part.
 * @return {any}
 */
function embedded(id) {
  return JSON.parse(document.getElementById(id)?.textContent ?? '');
}

/**
 * A picture of report/svg.hpp, which is the only markup that a page is given.
 * @param {number} part
 * @return {SVGElement}
 */
function embeddedPicture(part) {
  const {body} = new DOMParser().parseFromString(embedded(`part-${part}`), 'text/html');
  return /** @type {SVGElement} */ (body.firstElementChild);
}

/** @return {HTMLElement} */
function themeButton() {
  const root = document.documentElement;
  const click = () => {
    const dark = root.dataset.theme ? root.dataset.theme === 'dark' :
                                      matchMedia('(prefers-color-scheme: dark)').matches;
    root.dataset.theme = dark ? 'light' : 'dark';
  };
  return html('button', {id: 'theme', click}, 'Light / dark');
}

/** @typedef {{title: string, summary: string, content: Child[]}} Page */

/** @param {(data: any) => Page} draw */
function show(draw) {
  const {title, summary, content} = draw(embedded('document'));
  document.title = `${title} · Lanewise`;
  const main = html('main', {}, html('h1', {}, title), html('p', {class: 'dim'}, summary), content);
  const links = [...main.querySelectorAll('section[id] > h2')].map(
      heading => html('a', {href: `#${heading.parentElement?.id}`}, heading.textContent));
  document.body.append(
      html('header', {}, html('b', {}, 'Lanewise'), html('nav', {}, links), themeButton()), main);
}

// Ties the views of a kernel's code together. Every item of every view stands for some PTX
// instructions, and choosing one marks the items elsewhere that share any with it.

/** @typedef {{node: Element, ptx: number[], describe: () => string}} LinkedItem */

class CodeLinks {
  constructor() {
    /** @type {{list: Element, items: LinkedItem[], move: (index: number) => void}[]} */
    this.views = [];
    this.words = readout('');
  }

  /**
   * @param {Element} list Stands directly in the element that scrolls it.
   * @param {string} label
   * @param {LinkedItem[]} items
   */
  add(list, label, items) {
    const view = this.views.length;
    const move = navigable(list, label, items.map(item => item.node), at => this.choose(view, at));
    this.views.push({list, items, move});
  }

  /**
   * @param {number} view In the order of adding.
   * @param {number} index
   * @param {boolean} centre Whether that view scrolls too.
   */
  choose(view, index, centre = false) {
    const chosen = this.views[view].items[index];
    if (!chosen) return;
    const ptx = new Set(chosen.ptx);
    this.words.textContent = chosen.describe();
    const firsts = this.views.map(({items, move}, other) => {
      const linked = items.map(item => item === chosen || item.ptx.some(row => ptx.has(row)));
      items.forEach((item, at) => item.node.classList.toggle('linked', linked[at]));
      const first = other === view ? index : linked.indexOf(true);
      move(first);
      return other !== view || centre ? items[first]?.node : undefined;
    });
    firsts.forEach((node, other) => scrollWithin(this.views[other].list.parentElement, node));
  }
}

/**
 * Centres a node in a box, and leaves the page where it is.
 * @param {Element | null} box
 * @param {Element | undefined} node
 */
function scrollWithin(box, node) {
  if (!box || !node) return;
  const [outer, inner] = [box.getBoundingClientRect(), node.getBoundingClientRect()];
  box.scrollTop += inner.top - outer.top - outer.height / 3;
  if (node instanceof SVGElement) {
    box.scrollLeft += inner.left - outer.left - (outer.width - inner.width) / 2;
  }
}

/**
 * @param {Profile.Code} code
 * @param {1 | 2} field Of a PTX instruction: its line, or its block.
 * @return {number[][]} The instructions of each.
 */
function ptxRowsBy(code, field) {
  /** @type {number[][]} */
  const rows = Array.from(field === 1 ? {length: code.lines.length} : code.blocks, () => []);
  code.ptx.forEach((instruction, row) => rows[instruction[field]]?.push(row));
  return rows;
}

/**
 * @param {Profile.Counts} counts
 * @return {string}
 */
function describeCounts({warps, lanes, branches, divergent, global, shared}) {
  return [
    `${abbreviated(warps)} warp instructions with ${plain(lanes / warps)} of 32 lanes`,
    branches > 0 && `${percent(divergent / branches)} of branches diverged`,
    global !== null && `${times(global)} the ideal global sectors`,
    shared !== null && `${times(shared)} the ideal shared wavefronts`,
  ].filter(Boolean)
      .join(' · ');
}

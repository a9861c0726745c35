// The section that shows one kernel at a time. A kernel's code is parsed only when it is chosen.

/**
 * @param {Profile.Kernel} kernel
 * @param {Prediction | null} prediction
 * @return {Child[]}
 */
function kernelFigures(kernel, prediction) {
  const {launches, faulted_launches, shape, counts} = kernel;
  const busy = Object.entries(prediction?.utilization ?? {})
                   .sort((first, second) => second[1] - first[1])
                   .slice(0, 4)
                   .map(([unit, share]) => `${spaced(unit)} ${percent(share)}`);
  return [
    html('pre', {class: 'dim signature'}, kernel.demangled),
    html(
        'p', {}, `${counted(launches, 'launch', 'launches')} ${shape} · ${describeCounts(counts)}`),
    faulted_launches > 0 &&
        note(`${whole(faulted_launches)} stopped at a fault, and the counts stop there too.`),
    prediction && tiles([
      ['Predicted time', microseconds(prediction.time_us)],
      ['Bound by', spaced(prediction.bound)],
      [`Occupancy, set by ${spaced(prediction.occupancy_limit)}`, percent(prediction.occupancy)],
      ['Registers', whole(prediction.registers)],
      prediction.stack_bytes > 0 && ['Local memory a thread', bytes(prediction.stack_bytes)],
      ['DRAM traffic', bytes(prediction.dram_bytes)],
    ]),
    prediction && html('p', {class: 'dim'}, `Predicted to be busiest: ${busy.join(', ')}.`),
    ...prediction?.notes.map(note) ?? [],
  ];
}

class KernelSection {
  /**
   * @param {Profile.Document} profile
   * @param {number[]} order Of the kernels in the menu.
   */
  constructor(profile, order) {
    this.profile = profile;
    this.order = order;
    this.shown = html('div');
    const names = order.map(kernel => shortName(profile.kernels[kernel]).slice(0, 100));
    this.menu = menu('Kernel', names, index => this.open(order[index]));
    this.node = section(
        'Code',
        'Choose a line, an instruction or a block, and the other views follow. ' +
            'Tab moves between the views, and the arrow keys within one.',
        this.menu, this.shown);
  }

  /**
   * @param {number} kernel
   * @param {{file: string, line: number}} [place] By default, its most costly line.
   */
  open(kernel, place) {
    /** @type {Profile.Code} */
    const code = embedded(`part-${kernel}`);
    const links = new CodeLinks();
    const facts = blockFacts(code);
    const picture = (/** @type {string[]} */[title, caption], /** @type {Child} */ content) =>
        html('div', {}, html('h3', {}, title), html('p', {class: 'dim'}, caption), content);
    refill(
        this.shown,
        kernelFigures(this.profile.kernels[kernel], this.profile.gpus[0].predictions[kernel]),
        listings(code, links), links.words,
        html(
            'div', {class: 'columns'},
            picture(
                ['Control flow', 'The blocks that ran and their warps. A heavy outline diverged.'],
                flowGraph(code, facts, links)),
            picture(
                ['Active lanes', 'How many of a warp’s lanes were active on average, not which.'],
                laneMap(code, facts, links))));
    /** @type {HTMLSelectElement} */ (this.menu.control).selectedIndex = this.order.indexOf(kernel);

    const shares = lineShares(code);
    const row = place ?
        code.lines.findIndex(at => at.file === place.file && at.line === place.line) :
        shares.indexOf(greatest(shares, Number));
    links.choose(0, row, true);
  }

  /**
   * Opens it, and takes the reader there.
   * @param {number} kernel
   * @param {{file: string, line: number}} [place]
   */
  visit(kernel, place) {
    this.open(kernel, place);
    /** @type {HTMLElement} */ (this.shown.querySelector('.listing')).focus({preventScroll: true});
    this.node.scrollIntoView();
  }
}

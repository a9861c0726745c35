// The heat map and the dendrogram, which are the page's parts 0 and 1, with a cursor on the map.

/**
 * @param {Similar.Comparison} comparison
 * @param {(kernel: number) => Child[]} label
 * @return {HTMLElement}
 */
function distancesSection({distances}, label) {
  const map = embeddedPicture(0);
  // Its unit of length is a kernel.
  const cells = /** @type {SVGGElement} */ (map.querySelector('[data-order]'));
  const order = String(cells.dataset.order).split(' ').map(Number);
  const cursor = svg('rect', {class: 'cursor', width: 1, height: 1});
  const words = readout('Point at a cell, or move over the map with the arrow keys.');
  let [row, column] = [0, 0];
  const move = (/** @type {number[]} */...to) => {
    [row, column] = to.map(cell => Math.max(0, Math.min(Math.floor(cell), order.length - 1)));
    cells.append(fill(cursor, {x: column, y: row}, []));
    const distance = html('b', {}, decimals(distances[order[row]][order[column]]));
    refill(words, distance, ' between ', label(order[row]), ' and ', label(order[column]));
  };
  cells.addEventListener('pointermove', ({clientX, clientY}) => {
    const {x, y} = new DOMPoint(clientX, clientY).matrixTransform(cells.getScreenCTM()?.inverse());
    move(y, x);
  });
  map.addEventListener('keydown', event => {
    const step = KEY_STEPS[event.key];
    if (step === undefined || event.altKey) return;
    event.preventDefault();
    const across = /Left|Right|Home|End/.test(event.key);
    move(across ? row : row + step, across ? column + step : column);
  });
  fill(map, {tabindex: 0, role: 'application', 'aria-label': 'Distances between all kernels'}, []);
  return section(
      'Distances', 'Both pictures have the kernels in the same order.',
      html(
          'div', {class: 'columns'}, html('div', {class: 'heat-map'}, words, map),
          html('div', {class: 'scroll dendrogram'}, embeddedPicture(1))));
}

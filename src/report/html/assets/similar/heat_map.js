// The distances as a heat map, with the dendrogram on its left.

// From dark blue at 0 to nearly white, after ColorBrewer's YlGnBu.
const HEAT_STOPS = [[8, 29, 88], [34, 94, 168], [65, 182, 196], [199, 233, 180], [255, 255, 229]];
const MAX_LABELLED = 48;

/**
 * @param {Similar.Comparison} comparison
 * @return {number[]} The kernels in the order in which no lines of the tree cross.
 */
function leafOrder({kernels, dendrogram}) {
  const leaves = [];
  const stack = [2 * dendrogram.length];
  for (let node; (node = stack.pop()) !== undefined;) {
    const merge = dendrogram[node - kernels.length];
    if (merge) {
      stack.push(merge[1], merge[0]);
    } else {
      leaves.push(node);
    }
  }
  return leaves;
}

/**
 * @param {Similar.Comparison} comparison
 * @param {number[]} rows Of each kernel.
 * @return {SVGElement}
 */
function dendrogramPicture({dendrogram, cut_height}, rows) {
  const top = 1.03 * Math.max(greatest(dendrogram, merge => merge[2]), cut_height) || 1;
  const nodes = rows.map(row => ({x: 1, y: row + 0.5}));
  const lines = dendrogram.map(([left, right, height]) => {
    const [one, other, x] = [nodes[left], nodes[right], 1 - height / top];
    nodes.push({x, y: (one.y + other.y) / 2});
    return `M${one.x} ${one.y}H${x}V${other.y}H${other.x}`;
  });
  return svg(
      'svg', {viewBox: `0 0 1 ${rows.length}`, preserveAspectRatio: 'none', 'aria-hidden': true},
      svg('path', {d: lines.join('')}),
      svg('path', {d: `M${1 - cut_height / top} 0V${rows.length}`, 'stroke-dasharray': '4 4'}));
}

/**
 * A pixel for each pair.
 * @param {number[][]} distances
 * @param {number[]} order
 * @param {number} end Of the scale.
 * @return {HTMLCanvasElement}
 */
function heatCanvas(distances, order, end) {
  const image = new ImageData(order.length, order.length);
  let at = 0;
  for (const row of order) {
    for (const column of order) {
      const scaled = distances[row][column] / end * (HEAT_STOPS.length - 1);
      const stop = Math.min(Math.floor(scaled), HEAT_STOPS.length - 2);
      for (let channel = 0; channel < 3; ++channel) {
        const from = HEAT_STOPS[stop][channel];
        image.data[at++] = from + (HEAT_STOPS[stop + 1][channel] - from) * (scaled - stop);
      }
      image.data[at++] = 255;
    }
  }
  const canvas = html('canvas', {width: order.length, height: order.length});
  canvas.getContext('2d')?.putImageData(image, 0, 0);
  return canvas;
}

/**
 * A square on the map, in cells.
 * @param {number} count Of the map's rows.
 * @param {number} row
 * @param {number} column
 * @param {number} size
 * @return {string}
 */
function squareStyle(count, row, column, size) {
  const [top, left, side] = [row, column, size].map(cells => `${100 * cells / count}%`);
  return `top: ${top}; left: ${left}; width: ${side}; height: ${side}`;
}

/**
 * Lets the pointer and the arrow keys move over the map's cells.
 * @param {HTMLElement} map
 * @param {number} count
 * @param {(row: number, column: number) => void} visit
 */
function addMapCursor(map, count, visit) {
  const cursor = html('i', {class: 'cursor'});
  let [row, column] = [0, 0];
  const move = (/** @type {number[]} */...to) => {
    [row, column] = to.map(cell => Math.max(0, Math.min(Math.floor(cell), count - 1)));
    map.append(fill(cursor, {style: squareStyle(count, row, column, 1)}, []));
    visit(row, column);
  };
  map.addEventListener('pointermove', event => {
    const {top, left, width} = map.getBoundingClientRect();
    move((event.clientY - top) / width * count, (event.clientX - left) / width * count);
  });
  map.addEventListener('keydown', event => {
    const step = KEY_STEPS[event.key];
    if (step === undefined || event.altKey) return;
    event.preventDefault();
    const across = /Left|Right|Home|End/.test(event.key);
    move(across ? row : row + step, across ? column + step : column);
  });
}

/**
 * @param {Similar.Comparison} comparison
 * @param {(kernel: number) => Child[]} label
 * @return {HTMLElement}
 */
function distancesSection(comparison, label) {
  const {distances, clusters} = comparison;
  const order = leafOrder(comparison);
  const count = order.length;
  const rows = [...order];
  order.forEach((kernel, row) => rows[kernel] = row);
  const end = Math.max(greatest(distances, row => greatest(row, Number)), 1);

  const outlines = clusters.filter(({members}) => members.length > 1).map(({members}) => {
    const first = Math.min(...members.map(member => rows[member]));
    return html('i', {style: squareStyle(count, first, first, members.length)});
  });
  const map = html(
      'div', {
        class: 'heat-map',
        style: `width: ${Math.min(36 * count, 720)}px`,
        tabindex: 0,
        role: 'application',
        'aria-label': 'Distances between all kernels',
      },
      heatCanvas(distances, order, end), outlines);
  const words = readout('Point at a cell, or move over the map with the arrow keys.');
  addMapCursor(map, count, (row, column) => {
    const distance = html('b', {}, decimals(distances[order[row]][order[column]]));
    refill(words, distance, ' between ', label(order[row]), ' and ', label(order[column]));
  });

  const leaves = count > MAX_LABELLED ? [] : order.map(kernel => html('div', {}, label(kernel)));
  const ramp = `background: linear-gradient(to right, ${HEAT_STOPS.map(stop => `rgb(${stop})`)})`;
  return section(
      'Distances', 'Dark is alike. The tree is cut at the dashed line, and clusters are outlined.',
      html('p', {class: 'dim'}, '0 ', html('i', {class: 'ramp', style: ramp}), ` ${plain(end)}`),
      html(
          'div', {class: 'distances'}, dendrogramPicture(comparison, rows), map,
          html('div', {class: 'leaves'}, leaves)),
      words);
}

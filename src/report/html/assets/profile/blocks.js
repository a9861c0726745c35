// Two pictures of the basic blocks that ran: the control-flow graph, and the map of active lanes.

/** @typedef {{title: string, ptx: number[], describe: () => string}} BlockFacts */

/**
 * @param {number[]} numbers Of lines.
 * @return {string} Such as "41–43, 81".
 */
function spellRuns(numbers) {
  /** @type {number[][]} */
  const runs = [];
  for (const number of [...new Set(numbers)].sort((first, second) => first - second)) {
    const run = runs[runs.length - 1];
    if (run && number - run[run.length - 1] <= 4) {
      run[1] = number;
    } else {
      runs.push([number]);
    }
  }
  return runs.map(run => run.join('–')).join(', ');
}

/**
 * @param {Profile.Code} code
 * @return {BlockFacts[]}
 */
function blockFacts(code) {
  return ptxRowsBy(code, 2).map((ptx, block) => {
    const {warps, counts} = code.blocks[block];
    const lines = ptx.flatMap(row => code.lines[code.ptx[row][1]] ?? []);
    const numbers = lines.filter(({file}) => file === lines[0].file).map(({line}) => line);
    const title =
        lines.length ? `${fileName(lines[0].file)}:${spellRuns(numbers)}` : `block ${block}`;
    const describe = () => `${title} · entered by ${counted(warps, 'warp')}` +
        (counts.warps ? ` · ${describeCounts(counts)}` : '');
    return {title, ptx, describe};
  });
}

/**
 * @param {Profile.Code} code
 * @param {Profile.Layout} layout
 * @return {SVGElement[]}
 */
function graphEdges({edges, blocks}, layout) {
  const busiest = greatest(edges, edge => edge.warps);
  const routes = new Map(layout.edges.map(({from, to, points}) => [`${from} ${to}`, points]));
  return edges.map(({from, to, warps, call}) => {
    const points = routes.get(`${from} ${to}`) ?? [];
    if (points.length === 0) return svg('g');
    // Near the edge's start, on the side that it leaves to.
    const [[x, y], [nextX, nextY]] = points;
    const side = nextX < x ? -1 : 1;
    const reach = 12 / (Math.hypot(nextX - x, nextY - y) || 1);
    const at = {
      x: x + reach * (nextX - x) + 6 * side,
      y: y + reach * (nextY - y) + 4,
      'text-anchor': side < 0 ? 'end' : 'start',
    };
    const line = svg('path', {
      d: `M${points[0]}C${points.slice(1).join(' ')}`,
      'stroke-width': 1 + 2.5 * Math.sqrt(warps / busiest),
      'stroke-dasharray': call ? '5 4' : null,
      'marker-end': 'url(#arrow)',
    });
    const tells = call || blocks[from].counts.branches > 0;
    return svg('g', {class: 'edge'}, line, tells && svg('text', at, abbreviated(warps)));
  });
}

/**
 * @param {Profile.Code} code
 * @param {BlockFacts[]} facts
 * @param {CodeLinks} links
 * @return {HTMLElement}
 */
function flowGraph(code, facts, links) {
  const {layout, blocks} = code;
  if (!layout) return note(code.no_layout ?? '');
  const [width, height] = layout.box;
  const busiest = greatest(blocks, block => block.counts.warps);
  const items = blocks.map(({warps, counts}, block) => {
    const {title} = facts[block];
    const [x, y] = layout.nodes[block];
    const split =
        counts.divergent ? ` · ${percent(counts.divergent / counts.branches)} diverge` : '';
    const node =
        svg('g', {class: split ? 'block divergent' : 'block', transform: `translate(${x} ${y})`},
            svg('rect', {
              x: -width / 2,
              y: -height / 2,
              width,
              height,
              rx: 6,
              style: `--heat: ${ratio(counts.warps, busiest) ?? 0}`
            }),
            svg('text', {y: -3},
                title.length > 25 ? `${title.slice(0, 8)}…${title.slice(-16)}` : title),
            svg('text', {y: 12}, abbreviated(warps), split || ' warps'));
    return {...facts[block], node};
  });
  const arrow =
      svg('marker', {
        id: 'arrow',
        markerUnits: 'userSpaceOnUse',
        markerWidth: 10,
        markerHeight: 10,
        refX: 9,
        refY: 5,
        orient: 'auto'
      },
          svg('path', {d: 'M0 0L10 5L0 10z'}));
  const [across, down] = [layout.size[0] + 60, layout.size[1] + 16];
  const picture =
      svg('svg', {class: 'flow', width: across, height: down, viewBox: `-8 -8 ${across} ${down}`},
          arrow, graphEdges(code, layout), items.map(item => item.node));
  links.add(picture, 'Control-flow graph', items);
  return html('div', {class: 'scroll framed'}, picture);
}

/**
 * A column for each block, as wide as its share of the instructions issued and 32 lanes high. So
 * the area that is not filled is the share of lanes that idled.
 * @param {Profile.Code} code
 * @param {BlockFacts[]} facts
 * @param {CodeLinks} links
 * @return {HTMLElement}
 */
function laneMap({blocks}, facts, links) {
  const [left, width, lane] = [28, 580, 10];
  const height = 32 * lane;
  const issued = sum(blocks, block => block.counts.warps);
  let x = left;
  const items = blocks.flatMap(({counts}, block) => {
    if (counts.warps === 0) return [];
    const column = {x, width: width * counts.warps / issued};
    const active = lane * counts.lanes / counts.warps;
    x += column.width;
    const node =
        svg('g', {}, svg('title', {}, facts[block].title),
            svg('rect', {...column, class: 'idle', height}),
            svg('rect', {...column, class: 'active', y: height - active, height: active}));
    return [{...facts[block], node}];
  });
  const rules = Array.from({length: 31}, (_, row) => `M${left} ${lane * (row + 1)}h${width}`);
  const ticks = [0, 8, 16, 24, 32].map(
      count =>
          svg('text', {x: 22, y: height - lane * count + 4, 'text-anchor': 'end'}, `${count}`));
  const picture =
      svg('svg', {class: 'lanes', viewBox: `0 -8 ${left + width + 4} ${height + 30}`},
          items.map(item => item.node), svg('path', {d: rules.join('')}), ticks,
          svg('text', {x: left + width / 2, y: height + 17, 'text-anchor': 'middle'},
              `${abbreviated(issued)} warp instructions, by block in the order of the code`));
  links.add(picture, 'Map of active lanes', items);
  return html('div', {}, legend(['active', 'idle']), picture);
}

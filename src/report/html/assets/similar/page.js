// The page of `lanewise similar`.

/**
 * Names a kernel, with its file and code as far as those differ among the kernels.
 * @param {Similar.Identity[]} kernels
 * @return {(kernel: Similar.Identity) => Child[]}
 */
function similarLabeller(kernels) {
  /** @type {((kernel: Similar.Identity) => string)[]} */
  const facts = [
    kernel => kernel.file, kernel => kernel.code.toUpperCase(),
    kernel => `sm_${kernel.architecture}`
  ];
  const telling = facts.filter(fact => new Set(kernels.map(fact)).size > 1);
  return kernel => {
    const words = telling.map(fact => ` ${fileName(fact(kernel))}`);
    return [kernelName(kernel), html('span', {class: 'dim', title: kernel.file}, words)];
  };
}

/**
 * @param {string} measure
 * @param {Similar.Identity[]} kernels
 * @return {string}
 */
function similarBasis(measure, kernels) {
  const sass = kernels.filter(kernel => kernel.code === 'sass').length;
  const profiled = kernels.filter(kernel => kernel.frequencies === 'profiled').length;
  const parts = (/** @type {[string, number][]} */...counts) =>
      counts.filter(([, count]) => count).map(([what, count]) => `${what} for ${count}`).join(', ');
  return `Measure: ${measure}, where 0 is alike. ` +
      `Code: ${parts(['SASS', sass], ['PTX', kernels.length - sass])}. ` +
      (sass > 0 && sass < kernels.length ? 'Distances between the two are rough. ' : '') +
      `Frequencies: ${
             parts(['profiled', profiled], ['static estimates', kernels.length - profiled])}.`;
}

/**
 * @param {Similar.Comparison} comparison
 * @param {(kernel: number) => Child[]} label
 * @return {HTMLElement}
 */
function clustersSection({clusters, kernels, distances, cut_height}, label) {
  const members = (/** @type {Similar.Comparison['clusters'][0]} */ cluster) => {
    const from = distances[cluster.representative];
    const lines = [...cluster.members]
                      .sort((first, second) => from[first] - from[second])
                      .map(member => html('div', {}, `${decimals(from[member])} `, label(member)));
    return html('details', {}, html('summary', {}, counted(lines.length, 'kernel')), lines);
  };
  return section(
      'Clusters',
      `By average linkage, cut at ${plain(cut_height)}. ` +
          'A representative is the member nearest to all the others.',
      table(clusters, [
        {
          title: 'Representative',
          value: cluster => shortName(kernels[cluster.representative]),
          cell: cluster => label(cluster.representative),
        },
        {title: 'Members', value: cluster => cluster.members.length, cell: members},
        {title: 'Radius', value: cluster => cluster.radius, format: decimals},
        clusters[0].share !== null &&
            {title: 'Warp instructions', value: each => each.share, format: percent, bar: true},
      ]));
}

/**
 * @param {Similar.Comparison} comparison
 * @param {(kernel: number) => Child[]} label
 * @return {HTMLElement}
 */
function nearestSection({kernels, distances}, label) {
  const nearest = (/** @type {number} */ row) => kernels[row].nearest ?? row;
  const classes = Object.keys(kernels[0].mix);
  return section(
      'Nearest', 'For each kernel, the nearest from another file or build if there is one.',
      legend(classes.map(name => name.replace('_', ' '))), table([...kernels.keys()], [
        {title: 'Kernel', value: row => shortName(kernels[row]), cell: label},
        {title: 'Instructions', value: row => kernels[row].instructions, format: whole},
        {
          title: 'Executed mix',
          value: row => kernels[row].mix[classes[0]],
          cell: row => fill(
              bar(...Object.values(kernels[row].mix)), {
                title: classes.map(name => `${name} ${percent(kernels[row].mix[name])}`).join(', '),
              },
              []),
        },
        {title: 'Distance', value: row => distances[row][nearest(row)], format: decimals},
        {
          title: 'Nearest',
          value: row => shortName(kernels[nearest(row)]),
          cell: row => label(nearest(row)),
        },
      ]));
}

/**
 * @param {Similar.Region[]} regions
 * @return {HTMLElement}
 */
function regionsTable(regions) {
  if (regions.length === 0) return note('No parts match. A lower --min-score shows looser ones.');
  const place = (/** @type {Similar.Side} */ {file, first_line, last_line, blocks}) =>
      file === null ? `from ${blocks[0]}` :
                      `${fileName(file)}:${[...new Set([first_line, last_line])].join('–')}`;
  const mapping = (/** @type {Similar.Region} */ {mapping, first, second}) => html(
      'details', {},
      html(
          'summary', {}, `${mapping.length} of ${first.blocks.length} and ${second.blocks.length}`),
      html(
          'pre', {},
          mapping.map(pair => `${pair.first} = ${pair.second}  ${plain(pair.score)}\n`)));
  return table(regions, [
    {title: 'Part', value: region => region.first.loop_depth > 1 ? 'loop nest' : region.kind},
    {title: 'Score', value: region => region.score, format: decimals},
    {title: 'In A', value: region => place(region.first)},
    {title: 'Share of A', value: region => region.first.share, format: percent, bar: true},
    {title: 'In B', value: region => place(region.second)},
    {title: 'Share of B', value: region => region.second.share, format: percent, bar: true},
    {title: 'Blocks paired', value: region => region.mapping.length, cell: mapping},
  ]);
}

/**
 * @param {Similar.Comparison} comparison
 * @param {(kernel: number) => Child[]} label
 * @return {HTMLElement}
 */
function matchesSection({matches, kernels}, label) {
  const shown = html('div');
  const choose = (/** @type {number} */ index) => {
    const {first, second, regions} = matches[index];
    refill(
        shown, html('p', {}, 'A is ', label(first), ', and B is ', label(second)),
        regionsTable(regions));
  };
  choose(0);
  return section(
      'Matching parts',
      'A share is of the kernel’s run time, estimated by the instructions executed.',
      matches.length > 1 &&
          menu('Kernel', matches.map(match => shortName(kernels[match.first])), choose),
      shown);
}

/**
 * @param {Similar.Search} search
 * @return {Page}
 */
function searchPage({measure, index, kernels}) {
  const found = kernels.flatMap(kernel => kernel.neighbours.map(other => ({kernel, other})));
  const everything = [...kernels, ...found.map(row => row.other)];
  const label = similarLabeller(everything);
  /** @type {Column<typeof found[0]>[]} */
  const columns = [
    {title: 'Kernel', value: row => shortName(row.kernel), cell: row => label(row.kernel)},
    {title: 'Distance', value: row => row.other.distance, format: decimals, bar: true},
    {title: 'In the index', value: row => shortName(row.other), cell: row => label(row.other)},
  ];
  return {
    title: `The nearest among the ${counted(index.kernels, 'kernel')} of ${index.file}`,
    summary: similarBasis(measure, everything),
    content: [section('Nearest', 'Nearest first, for each kernel.', table(found, columns, 50))],
  };
}

/**
 * @param {Similar.Comparison} comparison
 * @return {Page}
 */
function comparisonPage(comparison) {
  const {kernels, clusters, matches, measure} = comparison;
  const labelOf = similarLabeller(kernels);
  const label = (/** @type {number} */ kernel) => labelOf(kernels[kernel]);
  const sections = [
    matches.length > 0 && matchesSection,
    clustersSection,
    distancesSection,
    nearestSection,
  ];
  return {
    title: `${counted(kernels.length, 'kernel')} in ${counted(clusters.length, 'cluster')}`,
    summary: similarBasis(measure, kernels),
    content: kernels.length > 1 ?
        sections.map(make => make && make(comparison, label)) :
        [note(`There is nothing to compare ${kernels[0].demangled} with.`)],
  };
}

/**
 * @param {Similar.Comparison | Similar.Search} data
 * @return {Page}
 */
function similar_page(data) {
  const page = 'index' in data ? searchPage(data) : comparisonPage(data);
  const skipped = data.skipped.map(({place, cause}) => `Skipped ${place}: ${cause}`);
  return {...page, content: [skipped.length > 0 && note(skipped.join('\n')), ...page.content]};
}

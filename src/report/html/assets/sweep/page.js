// The page of `lanewise sweep`.

/**
 * @param {Sweep.Point} point
 * @return {string}
 */
function spellParameters({parameters}) {
  return Object.entries(parameters).map(([name, value]) => `${name}=${value}`).join(' ');
}

/**
 * @param {Sweep.Ranking} ranking
 * @param {string[]} varied
 * @return {HTMLElement}
 */
function rankingTable({configurations}, varied) {
  /** @type {Column<Sweep.Configuration>[]} */
  const parameters =
      varied.map(name => ({title: spaced(name), value: row => row.parameters[name]}));
  return table(configurations, [
    {title: 'Rank', value: row => row.rank},
    ...parameters,
    {title: 'Time', value: row => row.time_us, format: microseconds},
    configurations.some(row => row.measured) &&
        {title: 'Measured', value: row => row.measured?.time_us, format: microseconds},
    {title: 'Energy', value: row => row.energy_uj, format: microjoules},
    {title: 'Bound by', value: row => spaced(row.bound)},
    {title: 'Occupancy', value: row => row.occupancy, format: percent},
    {title: 'Registers', value: row => row.registers, format: whole},
  ]);
}

/**
 * For each value of a parameter, the best configuration that has it against the best of all.
 * @param {Sweep.Configuration[]} configurations Best first.
 * @param {string} name
 * @param {'time_us' | 'energy_uj'} figure
 * @return {HTMLElement}
 */
function parameterTable(configurations, name, figure) {
  const bests = new Map([...configurations].reverse().map(row => [row.parameters[name], row]));
  const rows = [...bests].sort(([first], [second]) => compareCells(first, second, 1));
  const against = (/** @type {Sweep.Configuration} */ row) =>
      ratio(row[figure], configurations[0][figure]);
  return table(rows, [
    {title: name, value: ([value]) => value},
    {
      title: 'Its best, against the best',
      value: ([, row]) => against(row),
      format: times,
      bar: true
    },
  ]);
}

/**
 * @param {Sweep.Ranking} ranking
 * @return {HTMLElement}
 */
function sweepPlots({configurations, score}) {
  const time = {title: 'predicted time', format: microseconds, log: true};
  const series = (/** @type {(row: Sweep.Configuration) => Figure} */ up) => [{
    name: 'configurations',
    points: configurations.map(
        row =>
            ({x: row.time_us, y: up(row) ?? NaN, label: `${row.rank}. ${spellParameters(row)}`})),
  }];
  const ends = [Math.min, Math.max].map(
      pick => configurations.map(row => row.time_us).reduce((a, b) => pick(a, b)));
  const equal = ends.map(x => ({x, y: x}));
  return html(
      'div', {class: 'columns'},
      section(
          'Time and energy', 'Both are predicted.',
          plot(
              time, {title: 'energy', format: microjoules, log: true},
              series(row => row.energy_uj))),
      score &&
          section(
              'Against measurements',
              `Over ${counted(score.count, 'configuration')}: a rank correlation of ${
                  decimals(
                      score.rank_correlation)} and a mean error of ${percent(score.mean_error)}.`,
              plot(time, {...time, title: 'measured time'}, [
                ...series(row => row.measured?.time_us),
                {name: 'equal', points: equal, line: 'dashed'},
              ])));
}

/**
 * @param {Sweep.Document} sweep
 * @param {Sweep.Ranking} ranking
 * @return {Child[]}
 */
function rankingView({parameters, ranked_by}, ranking) {
  const {gpu, validation, configurations, rejected} = ranking;
  const [best] = configurations;
  const varied = parameters.filter(
      name => configurations.some(row => row.parameters[name] !== best.parameters[name]));
  const figure = ranked_by === 'time' ? 'time_us' : 'energy_uj';
  const median = configurations[Math.floor(configurations.length / 2)];
  const ranked = best ?
      [
        tiles([
          ['Predicted time of the best', microseconds(best.time_us)],
          ['Its predicted energy', microjoules(best.energy_uj)],
          [`The median’s ${ranked_by} against it`, times(ratio(median[figure], best[figure]))],
          ['Ranked', whole(configurations.length)],
          ['Rejected', whole(rejected.length)],
        ]),
        section(
            'Ranking', `By predicted ${ranked_by}. The best is:`,
            html('pre', {}, spellParameters(best)), rankingTable(ranking, varied)),
        sweepPlots(ranking),
        varied.length > 0 &&
            section(
                'Parameters',
                `What each value costs in predicted ${ranked_by}, with the others tuned.`,
                html(
                    'div', {class: 'columns'},
                    varied.map(name => parameterTable(configurations, name, figure)))),
      ] :
      [];
  return [
    html('p', {class: 'dim'}, predictionLabel(gpu, validation)),
    ...ranked,
    rejected.length > 0 &&
        section(
            'Rejected', 'These have no prediction.',
            table(
                rejected,
                [
                  {title: 'Configuration', value: spellParameters},
                  {title: 'Status', value: row => spaced(row.status)},
                  {title: 'Reason', value: row => row.reason},
                ],
                5)),
  ];
}

/**
 * @param {Sweep.Document} sweep
 * @return {Page}
 */
function sweep_page(sweep) {
  const {spec, rankings, notes, space_size, parameters} = sweep;
  const shown = html('div');
  const choose = (/** @type {number} */ index) =>
      refill(shown, rankingView(sweep, rankings[index]));
  choose(0);
  return {
    title: `Sweep of ${spec}`,
    summary: `${counted(parameters.length, 'parameter')} span ${counted(space_size, 'point')}.`,
    content: [
      ...notes.map(note),
      rankings.length > 1 && menu('GPU', rankings.map(ranking => ranking.gpu), choose),
      shown,
    ],
  };
}

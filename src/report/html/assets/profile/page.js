// The page of `lanewise report`.

/**
 * @param {Profile.Document} profile
 * @param {number[]} order
 * @param {KernelSection} code
 * @return {HTMLElement}
 */
function kernelsSection({kernels, gpus: [{predictions}]}, order, code) {
  const counts = (/** @type {number} */ row) => kernels[row].counts;
  return section(
      'Kernels',
      'Time, energy, bound and occupancy are predicted. The rest is counted on PTX: global and ' +
          'shared are sectors and wavefronts against the ideal.',
      table(order, [
        {
          title: 'Kernel',
          value: row => shortName(kernels[row]),
          cell: row => action(kernelName(kernels[row]), () => code.visit(row)),
        },
        {title: 'Launches', value: row => kernels[row].launches, format: whole},
        {title: 'Time', value: row => predictions[row]?.time_us, format: microseconds, bar: true},
        {title: 'Energy', value: row => predictions[row]?.energy_uj, format: microjoules},
        {title: 'Bound by', value: row => spaced(predictions[row]?.bound)},
        {title: 'Occupancy', value: row => predictions[row]?.occupancy, format: percent},
        {title: 'Warp instructions', value: row => counts(row).warps, format: abbreviated},
        {
          title: 'Active lanes',
          value: row => ratio(counts(row).lanes, 32 * counts(row).warps),
          format: percent,
        },
        {title: 'Global', value: row => counts(row).global, format: times},
        {title: 'Shared', value: row => counts(row).shared, format: times},
      ]));
}

/**
 * @param {Profile.Document} profile
 * @param {number} total The predicted time of all kernels.
 * @param {KernelSection} code
 * @return {HTMLElement}
 */
function findingsSection({findings, kernels}, total, code) {
  if (findings.length === 0) {
    return section('Findings', 'No line stands out for divergence, or for how it uses memory.');
  }
  const where = (/** @type {Profile.Finding} */ finding) =>
      [action(
           `${fileName(finding.file)}:${finding.line}`, () => code.visit(finding.kernel, finding)),
       html('div', {}, kernelName(kernels[finding.kernel])),
  ];
  const what = (/** @type {Profile.Finding} */ {title, text, problem, advice, library}) =>
      [html('b', {class: 'warm'}, `${title} `),
       problem,
       html('pre', {class: 'dim'}, text),
       html('b', {class: 'good'}, 'try '),
       library ? 'This line is a library’s: change the data that you hand it.' : advice,
  ];
  const gain = (/** @type {Profile.Finding} */ {gain}) => gain ?
      [
        html('b', {}, `${gain.modelled ? '' : 'roughly '}${microseconds(gain.time_us)}`),
        html('div', {class: 'dim'}, `${percent(gain.time_us / total)} of all`),
      ] :
      '–';
  const ranked = [...findings].sort(
      (first, second) => compareCells(first.gain?.time_us, second.gain?.time_us, -1) ||
          second.share - first.share);
  return section(
      'Findings',
      'A gain is the predicted time saved if that waste were gone at no other cost. ' +
          'Gains do not add up, and waste that no bottleneck feels gains nothing.',
      table(
          ranked,
          [
            {
              title: 'Gain',
              value: finding => finding.gain?.time_us,
              format: microseconds,
              cell: gain
            },
            {title: 'Where', value: finding => `${finding.file}:${finding.line}`, cell: where},
            {title: 'What', value: finding => finding.title, cell: what},
            {title: 'Work wasted', value: finding => finding.share, format: percent},
          ],
          5));
}

/**
 * @param {Profile.Document} profile
 * @return {Page}
 */
function profile_page(profile) {
  const {kernels, gpus: [gpu]} = profile;
  const title = `Profile of ${profile.target}`;
  const remarks = [profile.ending, ...profile.messages, ...gpu.refusals, ...profile.notes];
  const notes = remarks.filter(Boolean).map(note);
  const shownNotes = notes.length <= 3 ?
      notes :
      [html('details', {class: 'note'}, html('summary', {}, counted(notes.length, 'note')), notes)];
  if (kernels.length === 0) return {title, summary: 'No launch was counted.', content: shownNotes};

  const time = (/** @type {number} */ kernel) => gpu.predictions[kernel]?.time_us;
  const order = [...kernels.keys()].sort(
      (first, second) => compareCells(time(first), time(second), -1) ||
          kernels[second].counts.work - kernels[first].counts.work);
  const priced = order.filter(kernel => gpu.predictions[kernel]);
  const of = priced.length < kernels.length ? ` of ${counted(priced.length, 'kernel')}` : '';
  const total = sum(priced, time);
  const warps = sum(kernels, kernel => kernel.counts.warps);
  const code = new KernelSection(profile, order);
  // Once it is in the page, since a view cannot scroll before.
  queueMicrotask(() => code.open(order[0]));
  return {
    title,
    summary: priced.length > 0 ? predictionLabel(gpu.product, gpu.validation) :
                                 'Nothing could be predicted, so kernels are ranked by their work.',
    content: [
      ...shownNotes,
      tiles([
        priced.length > 0 && [`Predicted time${of}`, microseconds(total)],
        priced.length > 0 &&
            [`Predicted energy${of}`, microjoules(totalOn(gpu, priced, 'energy_uj'))],
        ['Kernels', whole(kernels.length)],
        ['Launches', whole(sum(kernels, kernel => kernel.launches))],
        ['Active lanes', percent(ratio(sum(kernels, kernel => kernel.counts.lanes), 32 * warps))],
      ]),
      kernelsSection(profile, order, code),
      findingsSection(profile, total, code),
      code.node,
      html('div', {class: 'columns'}, rooflineSection(profile), gpusSection(profile)),
    ],
  };
}

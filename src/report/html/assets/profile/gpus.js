// The kernels against one GPU's limits, and on other GPUs.

/**
 * @param {Profile.Document} profile
 * @return {HTMLElement}
 */
function rooflineSection({kernels, gpus: [gpu]}) {
  const points = gpu.predictions.flatMap((prediction, kernel) => {
    const {flops, dram_bytes, time_us} = prediction ?? {};
    if (!flops || !dram_bytes || !time_us) return [];
    return [{x: flops / dram_bytes, y: 1e6 * flops / time_us, label: shortName(kernels[kernel])}];
  });
  const ridge = (/** @type {number} */ peak) => peak / gpu.bytes_per_second;
  const ticks = ticksFor(
      [ridge(gpu.fp64_flops) / 10, ridge(gpu.fp32_flops) * 3, ...points.map(({x}) => x)], true);
  const roof = (/** @type {number} */ peak) => [ticks[0], ridge(peak), ticks[ticks.length - 1]].map(
      x => ({x, y: Math.min(peak, x * gpu.bytes_per_second)}));
  const absent = kernels.length - points.length;
  return section(
      'Roofline',
      `Predicted, under the ${gpu.name}’s peaks of ${bytes(gpu.bytes_per_second)}/s and ` +
          `${abbreviated(gpu.fp32_flops)}FLOP/s.` +
          (absent ? ` Not shown, for lack of FLOPs or DRAM bytes: ${counted(absent, 'kernel')}.` :
                    ''),
      plot(
          {title: 'FLOPs per DRAM byte', format: abbreviated, log: true, ticks},
          {title: 'FLOP/s', format: abbreviated, log: true}, [
            {name: 'kernels', points, named: points.length <= 6},
            {name: 'FP32', points: roof(gpu.fp32_flops), line: 'solid'},
            {name: 'FP64', points: roof(gpu.fp64_flops), line: 'dashed'},
          ]));
}

/**
 * @param {Profile.Gpu} gpu
 * @param {number[]} kernels
 * @param {'time_us' | 'energy_uj'} figure
 * @return {number | null} Null unless the GPU can run them all.
 */
function totalOn(gpu, kernels, figure) {
  const figures = kernels.map(kernel => gpu.predictions[kernel]?.[figure]);
  return figures.every(each => typeof each === 'number') ? sum(figures, Number) : null;
}

/**
 * @param {Profile.Gpu[]} gpus
 * @param {number[]} kernels
 * @return {HTMLElement}
 */
function gpuTable(gpus, kernels) {
  const time = (/** @type {Profile.Gpu} */ gpu) => totalOn(gpu, kernels, 'time_us');
  const remark = (/** @type {Profile.Gpu} */ gpu) => time(gpu) === null ? 'cannot run it' :
      gpu.validation                                                    ? 'measured' :
                                                                          'not validated';
  const details = (/** @type {Profile.Gpu} */ gpu) =>
      time(gpu) === null ? gpu.refusals.join('\n') : gpu.validation;
  return table(
      [...gpus].sort((first, second) => compareCells(time(first), time(second), 1)),
      [
        {
          title: 'GPU',
          value: gpu => gpu.name,
          cell: gpu => html(gpu === gpus[0] ? 'b' : 'span', {title: gpu.product}, gpu.name),
        },
        {title: 'Time', value: time, format: microseconds, bar: true},
        {title: 'Energy', value: gpu => totalOn(gpu, kernels, 'energy_uj'), format: microjoules},
        kernels.length === 1 &&
            {title: 'Bound by', value: gpu => spaced(gpu.predictions[kernels[0]]?.bound)},
        {
          title: 'Model’s error',
          value: remark,
          cell: gpu => details(gpu) ?
              html('details', {}, html('summary', {}, remark(gpu)), details(gpu)) :
              html('span', {class: 'dim'}, remark(gpu)),
        },
      ],
      20);
}

/**
 * @param {Profile.Document} profile
 * @return {HTMLElement}
 */
function gpusSection({kernels, gpus, compared}) {
  const shown = html('div', {}, gpuTable(gpus, compared));
  const some = compared.length < kernels.length;
  const names = [
    some ? `the ${compared.length} that take longest` : 'all',
    ...compared.map(kernel => shortName(kernels[kernel])),
  ];
  const choose = (/** @type {number} */ index) =>
      refill(shown, gpuTable(gpus, index === 0 ? compared : [compared[index - 1]]));
  return section(
      'GPUs',
      'Predicted, without copies and host code.' +
          (some ? ' With --gpu, every kernel is priced on the GPUs named.' : ''),
      compared.length > 1 && menu('Kernels', names, choose), shown);
}

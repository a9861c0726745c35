// Spelling figures and names. A figure that is not known is a dash.

/** @typedef {number | null | undefined} Figure */
/** @typedef {(value: Figure) => string} Format */

/**
 * @param {(value: number) => string} spell
 * @return {Format}
 */
function formatOf(spell) {
  return value => typeof value === 'number' && Number.isFinite(value) ? spell(value) : '–';
}

/**
 * To three digits, in the largest of the units that leaves at least 1.
 * @param {string[]} units Each a thousand times the one before.
 * @param {number} scale How many of the first unit make 1.
 * @return {Format}
 */
function inUnits(units, scale = 1) {
  return formatOf(value => {
    const rounded = Number((value * scale).toPrecision(3));
    const thousands = Math.floor(Math.log10(Math.abs(rounded)) / 3);
    const unit = Math.max(0, Math.min(thousands, units.length - 1));
    return `${Number((rounded / 1000 ** unit).toPrecision(3))}\u00a0${units[unit]}`.trim();
  });
}

const plain = inUnits(['']);
const abbreviated = inUnits(['', 'k', 'M', 'G', 'T', 'P']);
const microseconds = inUnits(['ns', 'µs', 'ms', 's'], 1e3);
const seconds = inUnits(['ns', 'µs', 'ms', 's'], 1e9);
const microjoules = inUnits(['nJ', 'µJ', 'mJ', 'J', 'kJ'], 1e3);
const bytes = inUnits(['B', 'kB', 'MB', 'GB', 'TB']);
const whole = formatOf(value => Math.round(value).toLocaleString('en'));
const times = formatOf(value => `${value.toFixed(2)}×`);
const decimals = formatOf(value => value.toFixed(3));
const percent = formatOf(value => {
  if (value > 0 && value < 0.001) return '<0.1%';
  if (value < 1 && value > 0.999) return '>99.9%';
  const nearAnEnd = value !== 0 && value < 1 && (Math.abs(value) < 0.1 || value > 0.99);
  return `${(100 * value).toFixed(nearAnEnd ? 1 : 0)}%`;
});

/**
 * @param {number} count
 * @param {string} singular
 * @param {string} plural
 * @return {string}
 */
function counted(count, singular, plural = `${singular}s`) {
  return `${whole(count)} ${count === 1 ? singular : plural}`;
}

/**
 * @param {Figure} part
 * @param {Figure} total
 * @return {number | null}
 */
function ratio(part, total) {
  return typeof part === 'number' && total ? part / total : null;
}

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => Figure} figure
 * @return {number}
 */
function sum(items, figure) {
  return items.reduce((total, item) => total + (figure(item) ?? 0), 0);
}

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => Figure} figure
 * @return {number} At least 0.
 */
function greatest(items, figure) {
  return items.reduce((most, item) => Math.max(most, figure(item) ?? 0), 0);
}

/**
 * @param {string} path
 * @return {string}
 */
function fileName(path) {
  return path.slice(path.lastIndexOf('/') + 1);
}

/** @typedef {{name: string, demangled: string}} Named */

/**
 * Without the return type, the parameters and any namespaces.
 * @param {Named} kernel
 * @return {string}
 */
function shortName({demangled}) {
  const text = demangled.replace(/(\(anonymous namespace\)|\w+)::/g, '').replace(/^void /, '');
  let depth = 0;
  for (let at = text.length - 1; at > 0 && text.endsWith(')'); --at) {
    depth += Number(text[at] === ')') - Number(text[at] === '(');
    if (depth === 0) return text.slice(0, at);
  }
  return text;
}

/**
 * @param {string | null | undefined} key Such as "shared_memory".
 * @return {string}
 */
function spaced(key) {
  return key?.replaceAll('_', ' ') ?? '–';
}

/**
 * The words that stand beside every prediction.
 * @param {string} gpu
 * @param {string | null} validation
 * @return {string}
 */
function predictionLabel(gpu, validation) {
  return `Times and energies are predictions for the ${gpu}. ` +
      (validation ? `Measured error: ${validation}.` : 'The model is not validated on this GPU.');
}

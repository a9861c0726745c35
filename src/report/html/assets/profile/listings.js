// A kernel's source, PTX and SASS side by side, shaded by what each line costs.

/** @typedef {LinkedItem & {heading?: string}} ListingRow */

// Rows are laid out in runs, and only the runs in view.
const ROWS_IN_RUN = 64;

/**
 * @param {number} heat From 0 to 1.
 * @param {string[]} figures
 * @param {string} text
 * @return {HTMLElement}
 */
function listingRow(heat, figures, text) {
  return html(
      'div', {class: 'row', style: heat > 0 ? `--heat: ${heat.toFixed(2)}` : null},
      figures.map(figure => html('span', {}, figure)), html('code', {}, text));
}

/**
 * @param {string} title
 * @param {string[]} columns
 * @param {ListingRow[]} rows
 * @param {CodeLinks} links
 * @return {HTMLElement}
 */
function listing(title, columns, rows, links) {
  const list = html('div', {class: 'listing'});
  for (let first = 0; first < rows.length; first += ROWS_IN_RUN) {
    const run = rows.slice(first, first + ROWS_IN_RUN).flatMap(({heading, node}) => {
      return heading ? [html('div', {class: 'heading', title: heading}, heading), node] : [node];
    });
    list.append(html('div', {class: 'run', role: 'group', style: `--rows: ${run.length}`}, run));
  }
  links.add(list, title, rows);
  const head = html('div', {class: 'row'}, columns.map(column => html('span', {}, column)));
  return html(
      'div', {class: `pane ${title.toLowerCase()}`}, fill(head, {}, [html('b', {}, title)]),
      html('div', {class: 'scroll'}, list));
}

/**
 * Each line's share of the kernel's predicted time, or of its work if there is no prediction.
 * @param {Profile.Code} code
 * @return {number[]}
 */
function lineShares({lines, ptx, sass}) {
  const work = sum(lines, line => line.counts?.work);
  if (sass.length === 0) return lines.map(line => ratio(line.counts?.work, work) ?? 0);
  const shares = lines.map(() => 0);
  for (const [, row, , share] of sass) {
    if (ptx[row]?.[1] >= 0) shares[ptx[row][1]] += share;
  }
  return shares;
}

/**
 * @param {Profile.Code} code
 * @param {string} unit What the shares are of.
 * @return {ListingRow[]}
 */
function sourceRows(code, unit) {
  const shares = lineShares(code);
  const hottest = greatest(shares, Number);
  const ptx = ptxRowsBy(code, 1);
  return code.lines.map(({file, line, text, counts}, row) => {
    const before = code.lines[row - 1];
    const figures = counts ? [percent(shares[row]), plain(counts.lanes / counts.warps)] : ['', ''];
    return {
      heading: before?.file !== file ? fileName(file) :
          before.line + 1 < line     ? '⋯' :
                                       '',
      node: listingRow(shares[row] / hottest, [...figures, String(line)], text),
      ptx: ptx[row],
      describe: () => `${file}:${line} · ` +
          (counts ? `${percent(shares[row])} of the ${unit} · ${describeCounts(counts)}` :
                    'no instruction ran'),
    };
  });
}

/**
 * @param {Profile.Code} code
 * @return {ListingRow[]}
 */
function ptxRows({ptx}) {
  const hottest = greatest(ptx, instruction => instruction[3]);
  return ptx.map(([text, , , warps, lanes, label], row) => {
    const figures = warps ? [abbreviated(warps), plain(lanes / warps)] : ['', ''];
    return {
      heading: label && `${label}:`,
      node: listingRow(warps / hottest, figures, text),
      ptx: [row],
      describe: () => `${text} · ` +
          (warps ? `issued ${counted(warps, 'time')}, with ${figures[1]} of 32 lanes` :
                   'never ran'),
    };
  });
}

/**
 * @param {Profile.Code} code
 * @return {ListingRow[]}
 */
function sassRows({sass}) {
  const hottest = greatest(sass, instruction => instruction[3]);
  return sass.map(([text, row, warps, share]) => {
    const figures = warps ? [percent(share), abbreviated(warps)] : ['', ''];
    return {
      node: listingRow(share / hottest, figures, text),
      ptx: [row],
      describe: () => `${text} · predicted to be issued ${counted(warps, 'time')}, ` +
          `for ${percent(share)} of the time`,
    };
  });
}

/**
 * The source is the first view of `links`.
 * @param {Profile.Code} code
 * @param {CodeLinks} links
 * @return {HTMLElement}
 */
function listings(code, links) {
  const priced = code.sass.length > 0;
  const lines = sourceRows(code, priced ? 'predicted time' : 'work');
  return html(
      'div', {class: 'panes'},
      listing('Source', [priced ? 'time' : 'work', 'lanes', 'line'], lines, links),
      listing('PTX', ['warps', 'lanes'], ptxRows(code), links),
      priced && listing('SASS', ['time', 'warps'], sassRows(code), links));
}

// A table that sorts by any column, and shows its first rows until more are asked for.

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Figure | string} value What it is sorted by.
 * @property {Format} [format] Makes it a column of figures.
 * @property {boolean} [bar] Draws each figure against the greatest, or against 100%.
 * @property {(row: Row) => Child | Child[]} [cell] Shown instead of the value.
 */

/**
 * Unknown figures go last in both directions.
 * @param {Figure | string} first
 * @param {Figure | string} second
 * @param {number} direction
 * @return {number}
 */
function compareCells(first, second, direction) {
  if (first == null || second == null) return Number(first == null) - Number(second == null);
  if (typeof first === 'number' && typeof second === 'number') return direction * (first - second);
  return direction * String(first).localeCompare(String(second), 'en', {numeric: true});
}

/**
 * @template Row
 * @param {Column<Row>} column
 * @param {Row[]} rows
 * @return {(row: Row) => HTMLElement}
 */
function cellMaker({value, format, bar: hasBar, cell}, rows) {
  const figure = (/** @type {Row} */ row) => /** @type {Figure} */ (value(row));
  const most = !hasBar ? 0 : format === percent ? 1 : greatest(rows, figure);
  return row => {
    const content = cell ? cell(row) : format ? format(figure(row)) : String(value(row) ?? '–');
    return html(
        'td', {class: format ? 'number' : null}, content,
        most > 0 && bar(ratio(figure(row), most)));
  };
}

/**
 * @template Row
 * @param {Row[]} rows In the order to show them in at first.
 * @param {(Column<Row> | false)[]} wanted
 * @param {number} limit
 * @return {HTMLElement}
 */
function table(rows, wanted, limit = 12) {
  const columns = wanted.flatMap(column => column ? [column] : []);
  const makers = columns.map(column => cellMaker(column, rows));
  const order = [...rows];
  const body = html('tbody');
  const more = html('button');
  const draw = () => {
    refill(body, order.slice(0, limit).map(row => html('tr', {}, makers.map(make => make(row)))));
    more.textContent = `Show more (${whole(rows.length - limit)} left)`;
    more.hidden = rows.length <= limit;
  };
  more.addEventListener('click', () => {
    limit *= 5;
    draw();
  });

  const headers = columns.map(({title, value, format}) => {
    const header = html('th', {scope: 'col', class: format ? 'number' : null});
    const click = () => {
      const was = header.getAttribute('aria-sort');
      const descending = was ? was === 'ascending' : Boolean(format);
      for (const other of header.parentElement?.children ?? []) other.removeAttribute('aria-sort');
      header.setAttribute('aria-sort', descending ? 'descending' : 'ascending');
      order.sort((first, second) => compareCells(value(first), value(second), descending ? -1 : 1));
      draw();
    };
    return fill(header, {}, [html('button', {class: 'plain', click}, title)]);
  });
  draw();
  const grid = html('table', {}, html('thead', {}, html('tr', {}, headers)), body);
  return html(
      'div', {}, html('div', {class: 'scroll'}, grid), html('div', {class: 'controls'}, more));
}

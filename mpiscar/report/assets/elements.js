// Building blocks of the page. Text only ever becomes a text node, so that nothing in a job can turn into markup.

const DASH = "–";
const LONG_CELL = 30; // characters, beyond which a cell may wrap

function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false) node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

/** A labelled drop-down list. `options` are pairs of a value and its text. */
function choice(label, options, chosen, onChange) {
  const items = options.map(([value, text]) => element("option", { value, selected: value === chosen }, text));
  const list = element("select", { "aria-label": label, onchange: () => onChange(list.value) }, ...items);
  return element("label", {}, `${label} `, list);
}

function table(headings, rows) {
  const head = element("tr", {}, ...headings.map((text) => (text instanceof Node ? text : element("th", {}, text))));
  const body = rows.map((cells) => element("tr", {}, ...cells.map((cell) => element("td", { class: cell.length > LONG_CELL && "prose" }, cell))));
  return element("table", { style: `--columns: ${headings.length}` }, element("thead", {}, head), element("tbody", {}, ...body));
}

/** Makes a change that rebuilds the element in focus, and gives the focus to its `successor`. */
function keepingFocus(change, successor) {
  change();
  successor()?.focus({ preventScroll: true });
}

/** Scrolls to an element, so that the browser's Back returns. The address stays, since it names a sweep's point. */
function jumpTo(node) {
  history.pushState(null, "");
  node.scrollIntoView();
}

function counted(number) {
  return number.toLocaleString("en");
}

/** Orders two numbers, with the missing ones last in either direction. */
function compare(first, second, sign) {
  const missing = Number.isNaN(first) - Number.isNaN(second);
  return missing || sign * (first - second) || 0;
}

/** Sorts a table that came with the page by one of its columns, or reverses it. */
function sortListing(heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");

  const body = heading.closest("table").tBodies[0];
  const text = (row) => row.cells[heading.cellIndex].textContent;
  const number = (row) => Number(text(row).replace(/,|%| ± .*/g, ""));
  const rows = [...body.rows];
  if (rows.every((row) => text(row) === DASH || !Number.isNaN(number(row)))) {
    rows.sort((first, second) => compare(number(first), number(second), sign));
  } else {
    rows.sort((first, second) => sign * text(first).localeCompare(text(second), "en", { numeric: true }));
  }
  body.append(...rows);
}

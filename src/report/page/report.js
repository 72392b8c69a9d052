"use strict";
// The page is whole without this. Text from the experiment only ever passes through textContent.

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

// Tables

/** A group's measured rows, each with the published rows below it. Its ceiling is not among them. */
function entriesOf(group) {
  const entries = [];
  for (const row of group.rows) {
    if (row.className === "published") entries.at(-1).push(row);
    else if (row.className !== "ceiling") entries.push([row]);
  }
  return entries;
}

/** Numbers come before words, and empty cells last either way. */
function compareCells(a, b, direction) {
  if (!a || !b) return !a - !b;
  const [x, y] = [a, b].map((text) => Number(text.split(/ ± |, /)[0]));
  if (isNaN(x) !== isNaN(y)) return isNaN(x) - isNaN(y);
  return direction * (isNaN(x) ? a.localeCompare(b, "en", { numeric: true }) : x - y);
}

function sortBy(heading) {
  const table = heading.closest("table");
  const startsHigh = heading.className === "number" && heading.dataset.better !== "lower";
  const isRising = heading.ariaSort ? heading.ariaSort === "descending" : !startsHigh;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = isRising ? "ascending" : "descending";
  const textOf = ([row]) => row.cells[heading.cellIndex].textContent;
  for (const group of table.tBodies) {
    const sorted = entriesOf(group).sort((a, b) => compareCells(textOf(a), textOf(b), isRising ? 1 : -1));
    group.prepend(...sorted.flat());
  }
}

/** `name=label` asks for exactly that label, and any other word for a part of some label. */
function matches(row, word) {
  const headings = row.closest("table").tHead.rows[0].cells;
  return [...row.querySelectorAll("th")].some((cell) => {
    const label = cell.textContent.toLowerCase();
    const { textContent, dataset } = headings[cell.cellIndex];
    return label.includes(word) || [textContent, dataset.typed].some((name) => `${name.toLowerCase()}=${label}` === word);
  });
}

function filter(table, query) {
  const whole = query.toLowerCase().trim().replace(/\s*=\s*/g, "=");
  for (const group of table.tBodies) {
    const entries = entriesOf(group);
    for (const rows of entries) {
      // A label may have spaces itself.
      const isKept = matches(rows[0], whole) || whole.split(/\s+/).every((word) => matches(rows[0], word));
      for (const row of rows) row.hidden = !isKept;
    }
    group.hidden = entries.every(([row]) => row.hidden);
  }
}

for (const table of document.querySelectorAll("table")) {
  const count = [...table.tBodies].flatMap(entriesOf).length;
  if (count < 2) continue;
  for (const heading of table.tHead.rows[0].cells) {
    heading.replaceChildren(element("button", { textContent: heading.textContent, onclick: () => sortBy(heading) }));
  }
  const example = table.querySelector("tbody th[data-name]");
  if (count > 4 && example) {
    const name = table.tHead.rows[0].cells[example.cellIndex].dataset.typed;
    const placeholder = `Filter, such as ${name}=${example.textContent}`;
    const search = element("input", { type: "search", size: 36, placeholder, ariaLabel: "Filter the rows" });
    search.oninput = () => filter(table, search.value);
    table.parentNode.before(search);
  }
}

// Figures

function recordsOf(link) {
  const text = decodeURIComponent(link.href.slice(link.href.indexOf(",") + 1));
  const records = [[]];
  for (const [, quoted, plain, end] of text.matchAll(/(?:"((?:[^"]|"")*)"|([^,\n]*))([,\n])/g)) {
    records.at(-1).push(quoted?.replaceAll('""', '"') ?? plain);
    if (end === "\n") records.push([]);
  }
  return records;
}

/** One record of a figure's CSV: x, and then a line for each curve that has a point there. */
function describe(header, record) {
  const short = (cell, digits) => (isNaN(cell) ? cell : Number(Number(cell).toPrecision(digits)));
  const lines = [`${header[1]} = ${short(record[1], 5)}`];
  for (let column = 2; column < header.length; column++) {
    if (record[column] === "") continue;
    const isReach = header.some((label) => [`${label} error`, `${label} spread`].includes(header[column]));
    if (isReach) lines[lines.length - 1] += ` ± ${short(record[column], 2)}`;
    else lines.push(`${header[column]}: ${short(record[column], 5)}`);
  }
  return lines.join("\n");
}

/** Shows the values nearest to the pointer, or those that the arrow keys step to. */
function addReadout(panel, records) {
  const places = panel.dataset.places.split(" ").map(Number);
  const width = panel.firstChild.viewBox.baseVal.width;
  const cursor = element("div", { className: "cursor", hidden: true });
  const readout = element("div", { className: "readout", role: "status", hidden: true });
  let current = 0;
  const show = (row) => {
    current = Math.max(0, Math.min(places.length - 1, row));
    cursor.style.left = `${Math.max(0, Math.min(100, (100 * places[current]) / width))}%`;
    readout.style.inset = places[current] > width / 2 ? "0 auto auto 0" : "0 0 auto auto";
    readout.textContent = describe(records()[0], records()[1 + Number(panel.dataset.firstRow) + current]);
    cursor.hidden = readout.hidden = false;
  };
  panel.append(cursor, readout);
  Object.assign(panel, { tabIndex: 0, role: "group" });
  panel.onpointermove = panel.onpointerdown = (event) => {
    const box = panel.getBoundingClientRect();
    const distances = places.map((place) => Math.abs(place - ((event.clientX - box.left) / box.width) * width));
    show(distances.indexOf(Math.min(...distances)));
  };
  panel.onfocus = () => show(current);
  panel.onpointerleave = panel.onblur = () => {
    cursor.hidden = readout.hidden = true;
  };
  panel.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    show(current + step);
  };
}

/** The figure's file, put together again from the panels that the page has rearranged. */
function svgOf(figure) {
  const parts = [...figure.querySelectorAll(".panel > svg, .printed-legend > svg")];
  return `${figure.dataset.opening}${parts.map((part) => new XMLSerializer().serializeToString(part)).join("")}</svg>\n`;
}

for (const figure of document.querySelectorAll(".drawn")) {
  const link = figure.querySelector("a.svg");
  link.onclick = () => {
    link.href = URL.createObjectURL(new Blob([svgOf(figure)], { type: "image/svg+xml" }));
  };
  let parsed;
  const records = () => (parsed ??= recordsOf(figure.querySelector(".csv a")));
  for (const panel of figure.querySelectorAll("[data-places]")) addReadout(panel, records);
}

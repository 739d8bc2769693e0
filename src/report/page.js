/**
 * Sorts a table by a column: up at first, and down if it already is.
 * @param {HTMLTableElement} table
 * @param {HTMLTableCellElement} heading
 * @returns {void}
 */
function sortBy(table, heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const keyed = [...table.tBodies[0].rows].map((row) => {
    const cell = row.cells[heading.cellIndex];
    const key = cell.dataset.key ?? cell.textContent ?? "";
    return { row, key: heading.classList.contains("number") ? Number(key) : key };
  });
  keyed.sort((a, b) => sign * (Number(a.key > b.key) - Number(a.key < b.key)));
  table.tBodies[0].append(...keyed.map(({ row }) => row));
}

/**
 * Downloads a figure as an SVG file.
 * @param {Element} figure
 * @returns {void}
 */
function save(figure) {
  const svg = new XMLSerializer().serializeToString(figure.children[0]);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([svg], { type: "image/svg+xml" }));
  link.download = `${figure.id}.svg`;
  link.click();
}

for (const heading of document.querySelectorAll("th")) {
  const table = heading.closest("table");
  heading.querySelector("button")?.addEventListener("click", () => table && sortBy(table, heading));
}
for (const figure of document.querySelectorAll("figure")) {
  figure.querySelector("[data-save]")?.addEventListener("click", () => save(figure));
}

// Sorting, searching and filtering. The tables are complete without it.

function sortBy(table, heading) {
  const column = heading.cellIndex;
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  const byName = /^(Entry|Attack|Method|Findings|Threat model)$/.test(heading.textContent);
  const text = (row) => row.cells[column].textContent;
  const number = (row) => parseFloat(text(row).replaceAll(",", ""));
  const order = (a, b) =>
    byName
      ? sign * text(a).localeCompare(text(b), undefined, { numeric: true })
      : isNaN(number(a)) - isNaN(number(b)) || sign * (number(a) - number(b));
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  table.tBodies[0].append(...[...table.tBodies[0].rows].sort(order));
}

for (const heading of document.querySelectorAll("thead th")) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  button.addEventListener("click", () => sortBy(heading.closest("table"), heading));
  heading.append(button);
}

const controls = document.querySelector(".controls");
if (controls) {
  controls.hidden = false;
  controls.addEventListener("submit", (event) => event.preventDefault());
  controls.addEventListener("input", () => {
    const wanted = controls.elements.search.value.trim().toLowerCase();
    for (const row of document.querySelectorAll("tbody tr")) {
      const kept = !row.closest(".board") || row.matches(controls.elements.show.value);
      const names = row.closest(".board") ? row.cells[1].textContent : row.cells[0].textContent + row.cells[1].textContent;
      row.hidden = !(kept && names.toLowerCase().includes(wanted));
    }
  });
}

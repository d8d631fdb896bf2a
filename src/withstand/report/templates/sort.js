for (const header of document.querySelectorAll("#fragile-rows th")) {
  header.querySelector("button").addEventListener("click", () => {
    const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const body = header.closest("table").tBodies[0];
    const key = (row) => row.cells[header.cellIndex].dataset.sort ?? row.cells[header.cellIndex].textContent.trim();
    const order = (first, second) => first - second || first.localeCompare(second, undefined, { numeric: true });
    body.append(...[...body.rows].sort((first, second) => sign * order(key(first), key(second))));
  });
}

"use strict";

const body = document.querySelector("tbody");
const headings = [...document.querySelectorAll("th")];
const byText = new Intl.Collator(undefined, { numeric: true }).compare;

// Empty cells go last whichever way a column is sorted.
function sortBy(heading) {
  const descending = heading.getAttribute("aria-sort") === "ascending";
  const compare = heading.classList.contains("number") ? (first, second) => first - second : byText;
  const valueOf = (row) => row.cells[heading.cellIndex].dataset.value;
  const filled = [...body.rows].filter((row) => valueOf(row) !== "");
  const empty = [...body.rows].filter((row) => valueOf(row) === "");
  filled.sort((first, second) => (descending ? -1 : 1) * compare(valueOf(first), valueOf(second)));
  body.append(...filled, ...empty);
  for (const other of headings) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
}

for (const heading of headings) heading.addEventListener("click", () => sortBy(heading));

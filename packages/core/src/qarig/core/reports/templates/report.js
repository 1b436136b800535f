"use strict";
const form = document.querySelector("form[role=search]");
const dialog = document.querySelector("dialog");
const rows = [...document.querySelectorAll(".result")].map((row) => ({
  row,
  text: `${row.dataset.suite} ${row.firstElementChild.textContent}`.toLowerCase(),
}));
const groups = [...document.querySelectorAll(".group")];
const openedByFilter = new Set();

function filter() {
  const outcomes = new Set(new FormData(form).getAll("outcome"));
  const words = form.elements.text.value.toLowerCase().split(/\s+/);
  let shown = 0;
  for (const { row, text } of rows) {
    const fits = outcomes.has(row.dataset.outcome) && words.every((word) => text.includes(word));
    if (row.hidden === fits) row.hidden = !fits;
    shown += fits;
  }
  const narrowed = shown < rows.length;
  for (const group of groups) {
    group.hidden = !group.querySelector(".result:not([hidden])");
    // A match must not stay folded away.
    if (words.some(Boolean) && group.open === false) {
      group.open = true;
      openedByFilter.add(group);
    } else if (!words.some(Boolean) && openedByFilter.delete(group)) group.open = false;
  }
  form.querySelector("output").value = narrowed ? `${shown} of ${rows.length} shown` : "";
}

form.hidden = false;
for (const button of document.querySelectorAll(".copy")) button.hidden = !navigator.clipboard;
form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
form.elements.theme.addEventListener("click", () => {
  const style = document.documentElement.style;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  style.colorScheme = (style.colorScheme || system) === "dark" ? "light" : "dark";
});
addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== form.elements.text) {
    event.preventDefault();
    form.elements.text.focus();
  }
});
addEventListener("click", async (event) => {
  if (event.target.matches(".copy")) {
    await navigator.clipboard.writeText(event.target.nextElementSibling.textContent);
    event.target.textContent = "Copied";
  }
  const shot = event.target.closest(".shot")?.firstElementChild;
  if (shot) {
    Object.assign(dialog.querySelector("img"), { src: shot.src, alt: shot.alt });
    dialog.showModal();
  }
});
filter();

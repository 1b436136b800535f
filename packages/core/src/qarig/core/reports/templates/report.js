"use strict";
const form = document.querySelector("form[role=search]");
const dialog = document.querySelector("dialog");
const rows = [...document.querySelectorAll(".result")].map((row) => ({
  row,
  text: row.firstElementChild.textContent.toLowerCase(),
}));

function filter() {
  const outcomes = new Set(new FormData(form).getAll("outcome"));
  const words = form.elements.text.value.toLowerCase().split(/\s+/);
  let shown = 0;
  for (const { row, text } of rows) {
    const fits = outcomes.has(row.dataset.outcome) && words.every((word) => text.includes(word));
    if (row.hidden === fits) row.hidden = !fits;
    shown += fits;
  }
  for (const page of document.querySelectorAll("main section")) {
    page.hidden = !page.querySelector(".result:not([hidden])");
  }
  form.querySelector("output").value = `${shown} of ${rows.length} shown`;
}

form.hidden = false;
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
addEventListener("click", (event) => {
  const shot = event.target.closest(".shot")?.firstElementChild;
  if (shot) {
    Object.assign(dialog.querySelector("img"), { src: shot.src, alt: shot.alt });
    dialog.showModal();
  }
});
filter();

"use strict";
function show(event) {
  const point = event.target.closest("[data-point]")?.dataset.point;
  if (!point) return;
  for (const each of document.querySelectorAll(".chosen")) each.classList.remove("chosen");
  for (const each of document.querySelectorAll(`[data-point="${point}"]`)) {
    each.classList.add("chosen");
    if (each.dataset.detail) document.getElementById("detail").textContent = each.dataset.detail;
  }
}
for (const kind of ["mouseover", "click", "focusin"]) document.body.addEventListener(kind, show);

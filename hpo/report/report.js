// The report's controls: which optimizers the charts show, and which swarm plays.
const boxes = [...document.querySelectorAll("#chooser input")];

function showChosen() {
  const hidden = new Set(boxes.filter(box => !box.checked).map(box => box.value));
  for (const series of document.querySelectorAll(".choosable [data-series]")) {
    series.classList.toggle("hidden", hidden.has(series.dataset.series));
  }
  // The fewer bands overlap, the stronger each may be.
  document.body.style.setProperty("--band", Math.min(0.16, 0.6 / (boxes.length - hidden.size)));
}

function choose(wanted) {
  for (const box of boxes) box.checked = wanted(box);
  showChosen();
}

for (const box of boxes) {
  box.onchange = showChosen;
  box.parentElement.ondblclick = () => choose(other => other === box);
}
for (const button of document.querySelectorAll("#chooser button")) {
  button.onclick = () => choose(() => button.value === "all");
}
// A browser restores the boxes on a reload, and after Back.
addEventListener("pageshow", showChosen);

const dialog = document.querySelector("dialog");
for (const button of document.querySelectorAll(".films button")) {
  button.onclick = () => {
    dialog.onclose = playPopulation(dialog.querySelector(".population"), button.nextElementSibling);
    dialog.showModal();
  };
}

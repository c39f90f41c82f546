const slider = document.getElementById("c");

function show() {
  for (const part of document.querySelectorAll("[data-stop]")) {
    part.style.display = part.dataset.stop === slider.value ? "inline" : "none";
  }
  const chosen = document.querySelector(`div[data-stop="${slider.value}"] .chosen`);
  slider.setAttribute("aria-valuetext", chosen.textContent);
}

if (slider) {
  slider.disabled = false;
  slider.addEventListener("input", show);
  show();
}

"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];

for (const time of all("time")) {
  time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}

document.addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (search && event.key === "/" && !event.target.closest("input") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    search.focus();
    search.select();
  }
});

for (const button of all("[data-copy]")) {
  const source = document.getElementById(button.dataset.copy);
  const label = button.textContent;
  button.hidden = false;
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(source.textContent);
      button.textContent = "Copied";
    } catch {
      // Plain HTTP on another host has no clipboard.
      getSelection().selectAllChildren(source);
      button.textContent = "Selected: copy it";
    }
    setTimeout(() => (button.textContent = label), 2000);
  });
}

function setUpZoom(graph, canvas) {
  const { width, height } = graph.viewBox.baseVal;
  const SMALLEST_READABLE = 0.8;
  let scale = 1;

  function zoom(wanted) {
    const factor = Math.min(Math.max(wanted, 0.01), 2) / scale;
    const left = (canvas.scrollLeft + canvas.clientWidth / 2) * factor - canvas.clientWidth / 2;
    const top = (canvas.scrollTop + canvas.clientHeight / 2) * factor - canvas.clientHeight / 2;
    scale *= factor;
    graph.setAttribute("width", Math.floor(width * scale));
    graph.setAttribute("height", Math.floor(height * scale));
    canvas.scrollTo(left, top);
  }

  const choices = {
    in: () => scale * 1.25,
    out: () => scale / 1.25,
    fit: () => Math.min(canvas.clientWidth / width, canvas.clientHeight / height, 1),
  };
  for (const button of all("[data-zoom]")) {
    button.addEventListener("click", () => zoom(choices[button.dataset.zoom]()));
  }
  document.querySelector("[data-needs-script]").hidden = false;
  zoom(Math.min(Math.max(canvas.clientWidth / width, SMALLEST_READABLE), 1));
  const start = graph.querySelector(".start").getBoundingClientRect();
  const frame = canvas.getBoundingClientRect();
  canvas.scrollBy(
    start.x + start.width / 2 - frame.x - frame.width / 2,
    start.y + start.height / 2 - frame.y - frame.height / 2,
  );
}

function setUpDragging(canvas) {
  canvas.addEventListener("pointermove", (event) => {
    if (event.pointerType === "mouse" && event.buttons === 1 && event.target !== canvas) {
      canvas.scrollBy(-event.movementX, -event.movementY);
    }
  });
}

function setUpCards() {
  const cards = all(".card");
  const edges = all(".edge").map((line) => ({ line, start: cards[line.dataset.start], end: cards[line.dataset.end] }));

  function mark(card) {
    for (const { line, start, end } of edges) line.classList.toggle("near", start === card || end === card);
  }

  cards.forEach((card, place) => {
    for (const name of ["pointerenter", "focus"]) card.addEventListener(name, () => mark(card));
    for (const name of ["pointerleave", "blur"]) card.addEventListener(name, () => mark(null));
    card.addEventListener("keydown", (event) => {
      // The strongest lines are drawn last, so this follows a lit path.
      const next = {
        ArrowUp: cards[place - 1],
        ArrowDown: cards[place + 1],
        ArrowLeft: edges.findLast((edge) => edge.end === card)?.start,
        ArrowRight: edges.findLast((edge) => edge.start === card)?.end,
      }[event.key];
      if (next && !event.altKey && !event.metaKey) {
        event.preventDefault();
        next.focus();
      }
    });
  });
}

document.querySelector(".columns [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });

const graph = document.getElementById("graph");
if (graph) {
  setUpZoom(graph, graph.parentElement);
  setUpDragging(graph.parentElement);
  setUpCards();
}

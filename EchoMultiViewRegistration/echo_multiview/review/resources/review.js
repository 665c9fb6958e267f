"use strict";

// A film is one picture, with a column for each plane and a row for each step of the timeline.
const transport = document.getElementById("transport");
const playButton = document.getElementById("play");
const scrub = document.getElementById("scrub");
const frameNames = JSON.parse(transport.dataset.names);
const stepMilliseconds = 1000 * Number(transport.dataset.seconds);
const tinted = document.createElement("canvas");
const stripsInView = new Set();

let step = 0;
let speed = 1;
let animation = null;

function drawTile(context, film, plane, colour) {
  const size = context.canvas.width;
  context.globalCompositeOperation = "copy";
  context.drawImage(document.getElementById("film-" + film), plane * size, step * size, size, size, 0, 0, size, size);
  context.globalCompositeOperation = "multiply";
  context.fillStyle = colour;
  context.fillRect(0, 0, size, size);
}

function drawStrip(strip) {
  const { film, overlay, partners } = strip.dataset;
  for (const canvas of strip.querySelectorAll("canvas")) {
    const context = canvas.getContext("2d");
    const plane = Number(canvas.dataset.plane);
    drawTile(context, film, plane, overlay ? "#0f0" : "#fff");
    if (overlay) {
      drawTile(tinted.getContext("2d"), overlay, plane, "#f0f");
      context.globalCompositeOperation = "lighter";
      context.drawImage(tinted, 0, 0);
    }
  }
  if (overlay) {
    const partner = JSON.parse(partners)[step];
    strip.classList.toggle("unpaired", partner === null);
    strip.querySelector(".partner").textContent = partner === null ? "no such frame" : "its frame " + partner;
  }
}

function show(wanted) {
  step = (wanted + frameNames.length) % frameNames.length;
  scrub.value = step;
  scrub.setAttribute("aria-valuetext", frameNames[step]);
  document.getElementById("frame").textContent = frameNames[step];
  // While it plays, only what is in view is worth drawing.
  (animation === null ? document.querySelectorAll(".strip") : stripsInView).forEach(drawStrip);
}

function play() {
  let position = step;
  let last = null;
  function advance(now) {
    position += (speed * (now - (last ?? now))) / stepMilliseconds;
    position %= frameNames.length;
    last = now;
    animation = requestAnimationFrame(advance);
    if (Math.floor(position) !== step) show(Math.floor(position));
  }
  animation = requestAnimationFrame(advance);
}

function setPlaying(wanted) {
  cancelAnimationFrame(animation);
  animation = null;
  const playing = wanted && !playButton.disabled;
  playButton.classList.toggle("playing", playing);
  playButton.setAttribute("aria-label", playing ? "Pause" : "Play");
  if (playing) play();
}

function stopAt(wanted) {
  setPlaying(false);
  show(wanted);
}

function toggle() {
  if (animation === null) setPlaying(true);
  else stopAt(step);
}

function onChoice(id, choose) {
  const buttons = document.querySelectorAll("#" + id + " button");
  for (const button of buttons) {
    button.addEventListener("click", (event) => {
      for (const other of buttons) other.setAttribute("aria-pressed", other === button);
      choose(button.value);
      if (event.detail) button.blur(); // after a click with the mouse, Space still plays
    });
  }
}

function onKey(event) {
  const actions = { " ": toggle, ArrowLeft: () => stopAt(step - 1), ArrowRight: () => stopAt(step + 1) };
  const pressesAButton = event.key === " " && event.target instanceof HTMLButtonElement;
  if (event.key in actions && !pressesAButton && !(event.altKey || event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    actions[event.key]();
  }
}

window.addEventListener("load", () => {
  tinted.width = tinted.height = document.querySelector("canvas")?.width ?? 1;
  const watcher = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) stripsInView.add(target);
      else stripsInView.delete(target);
    }
  });
  document.querySelectorAll(".strip").forEach((strip) => watcher.observe(strip));

  playButton.disabled = frameNames.length < 2;
  playButton.addEventListener("click", toggle);
  scrub.addEventListener("input", () => stopAt(Number(scrub.value)));
  document.addEventListener("keydown", onKey);
  onChoice("speeds", (value) => (speed = Number(value)));
  onChoice("axes", (value) => (document.querySelector("main").dataset.axis = value));
  show(0);
  setPlaying(!matchMedia("(prefers-reduced-motion: reduce)").matches);
});

"use strict";
// Fits between the margins of both A4 and Letter paper.
const PRINT_WIDTH = 676;
const CONFIG = {
  displaylogo: false,
  showTips: false,
  typesetMath: false,
  doubleClick: false,
  modeBarButtons: [["zoom2d", "pan2d", "toImage"]],
  toImageButtonOptions: { format: "svg" },
};
const plots = [...document.querySelectorAll(".plot")].map((element) => {
  const plot = JSON.parse(element.nextElementSibling.textContent);
  const group = plot.link ?? element.parentElement;
  const home = {};
  for (const axis of ["xaxis", "yaxis"]) {
    const { range } = plot.layout[axis];
    home[`${axis}.${range ? "range" : "autorange"}`] = range?.slice() ?? true;
  }
  return { ...plot, element, group, home, drawn: false };
});

function draw(plot) {
  if (plot.drawn) return;
  plot.drawn = true;
  Plotly.newPlot(plot.element, plot.data, plot.layout, CONFIG);
  const linked = plots.filter((other) => other.group === plot.group);
  plot.element.on("plotly_relayout", (change) => {
    if (!Object.keys(change).some((key) => key.startsWith("xaxis."))) return;
    const range = plot.element.layout.xaxis.range;
    // Unlike relayout, update raises no further relayout event.
    for (const other of linked) if (other !== plot) update(other, {}, { "xaxis.range": range.slice() });
  });
  plot.element.on("plotly_doubleclick", () => {
    for (const other of linked) update(other, {}, structuredClone(other.home));
  });
}

function update(plot, style, layout) {
  draw(plot);
  Plotly.update(plot.element, style, layout);
}

function resize(width) {
  for (const plot of plots) update(plot, {}, { width: width ?? plot.element.parentElement.clientWidth });
}

for (const button of document.querySelectorAll(".legend button")) {
  button.addEventListener("click", () => {
    const { label } = button.dataset;
    const figure = button.closest("figure");
    const visible = button.ariaPressed === "false";
    for (const twin of figure.querySelectorAll("button")) if (twin.dataset.label === label) twin.ariaPressed = visible;
    for (const plot of plots.filter(({ element }) => figure.contains(element))) {
      update(plot, { visible: plot.data.map((trace) => (trace.meta === label ? visible : trace.visible ?? true)) }, {});
    }
  });
}

let resizing;
addEventListener("resize", () => {
  clearTimeout(resizing);
  resizing = setTimeout(resize, 200);
});
addEventListener("beforeprint", () => resize(PRINT_WIDTH));
addEventListener("afterprint", () => resize());

(async () => {
  for (const plot of plots) {
    draw(plot);
    await new Promise((resolve) => setTimeout(resolve));
  }
  document.body.dataset.ready = "";
})();

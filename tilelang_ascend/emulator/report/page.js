for (const plot of document.querySelectorAll(".zoom")) {
  const chart = plot.parentNode, view = plot.viewBox.baseVal, full = view.width;
  const pixel = () => chart.viewBox.baseVal.width / chart.getBoundingClientRect().width;
  const show = (x, width) => {
    view.width = width;
    view.x = Math.max(0, Math.min(full - width, x));
    for (const tick of chart.querySelectorAll("[data-part]")) {
      const part = (view.x + width * tick.dataset.part) / full;
      tick.textContent = (+plot.dataset.start + plot.dataset.length * part).toFixed(2) + " us";
    }
  };
  chart.addEventListener("wheel", event => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    const x = (event.clientX - chart.getBoundingClientRect().left) * pixel();
    const part = (x - plot.x.baseVal.value) / full;
    const width = Math.min(full, Math.max(1, view.width * (event.deltaY < 0 ? 0.8 : 1.25)));
    show(view.x + (view.width - width) * part, width);
  });
  chart.addEventListener("pointermove", event => {
    if (event.buttons) show(view.x - event.movementX * pixel() * view.width / full, view.width);
  });
}

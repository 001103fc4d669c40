// The means of a sweep's points, each of which leads to its page.

class Points {
  constructor({ points }) {
    const open = (point) => (location.hash = `point-${point}`);
    this.count = points.kind.length;
    this.plots = points.plotted.map((y) => new Scatter({ ...points, x: points.across, y, onPick: open }));
    const used = points.kinds.filter((_, kind) => points.kind.includes(kind));
    const entries = used.map((look) => element("span", {}, legendMark(look), ` ${look.many}`));
    const plots = element("div", { class: "plots" }, ...this.plots.map((plot) => plot.node));
    this.node = element("div", {}, element("div", { class: "controls" }, ...entries), plots);
  }

  async draw() {
    const drawings = this.plots.map((plot) => plot.draw());
    for (const plot of this.plots) plot.show([...Array(this.count).keys()]);
    await Promise.all(drawings);
  }
}

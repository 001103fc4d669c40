// Plots, drawn by BokehJS.

const PICKED = "#E69F00";
const SMALLEST = 1e-12; // a logarithmic axis leaves out smaller values, which are zero but for rounding
const PADDING = 0.05; // of an axis, at each end
const REACH = 20; // pixels, within which a click finds a point
const CELLS = 160; // across a plot. A cloud draws one point in each, which looks the same and stays quick
const MOST_POINTS = 4000; // that are drawn without such thinning

let library;

function loadLibrary() {
  library ??= decompressed(document.getElementById("library")).then((bytes) => {
    document.head.append(element("script", {}, new TextDecoder().decode(bytes)));
    Bokeh.logger.set_level("warn");
  });
  return library;
}

function newFigure(options) {
  const figure = Bokeh.Plotting.figure({ tools: "", toolbar_location: null, sizing_mode: "stretch_width", ...options });
  for (const axis of [figure.xaxis, figure.yaxis]) {
    axis.axis_label_text_font = axis.major_label_text_font = "sans-serif";
    axis.axis_label_text_font_style = "normal";
    axis.axis_label_text_font_size = "12px";
    axis.major_label_text_font_size = "11px";
  }
  return figure;
}

function wholeTicks() {
  return new Bokeh.BasicTicker({ min_interval: 1, num_minor_ticks: 0 });
}

/** A place on the page that holds one figure at a time. */
class Frame {
  constructor(label) {
    this.node = element("div", { class: "chart", role: "img", "aria-label": label });
    this.drawing = Promise.resolve();
  }

  show(figure) {
    this.drawing = this.drawing.then(() => {
      this.figure?.document.clear();
      this.node.replaceChildren();
      this.figure = figure;
      return Bokeh.Plotting.show(figure, this.node);
    });
    return this.drawing;
  }
}

/** A column along an axis. Its `places` are its values, or their logarithms, and NaN where it cannot show them. */
class Axis {
  constructor(column) {
    this.column = column;
    this.logarithmic = Boolean(column.logarithmic) && column.values.some((value) => value > SMALLEST);
    const logarithm = (value) => (value > SMALLEST ? Math.log10(value) : NaN);
    this.places = this.logarithmic ? column.values.map(logarithm) : column.values;
    this.range = new Bokeh.Range1d({ start: 1, end: 10 });
  }

  fit(points) {
    let low = Infinity;
    let high = -Infinity;
    for (const point of points) {
      low = Math.min(low, this.places[point]);
      high = Math.max(high, this.places[point]);
    }
    if (!points.length) low = high = 0;
    const padding = PADDING * (high - low) || 0.5;
    this.low = low - padding;
    this.span = high - low + 2 * padding;
    const value = (place) => (this.logarithmic ? 10 ** place : place);
    this.range.setv({ start: value(this.low), end: value(this.low + this.span) });
  }

  /** How far along the axis a place lies, from 0 to 1. */
  share(place) {
    return (place - this.low) / this.span;
  }

  shareOfValue(value) {
    return this.share(this.logarithmic ? Math.log10(value) : value);
  }
}

/**
 * Points of several kinds, with lists that choose the axes.
 *
 * `columns` have the `values` of all points, and `kind` gives each one's place in `kinds`. `onPick` is given a point
 * that was clicked, and `onBox` the bounds of a box that was dragged.
 */
class Scatter {
  constructor({ columns, kind, kinds, x, y, onPick, onBox, onAxes }) {
    Object.assign(this, { columns, kind, kinds, onPick, onBox });
    this.names = { x, y };
    this.points = [];
    this.frame = new Frame("scatter plot");
    this.omitted = element("p", { class: "terms" });
    const options = columns.map((column) => [column.name, column.heading]);
    const list = (axis) =>
      choice(`${axis} axis`, options, this.names[axis], (name) => {
        this.names[axis] = name;
        this.draw();
        onAxes?.();
      });
    const controls = element("div", { class: "controls" }, list("y"), list("x"));
    this.node = element("div", { class: "plot" }, controls, this.frame.node, this.omitted);
  }

  draw() {
    this.x = new Axis(this.columns.find((column) => column.name === this.names.x));
    this.y = new Axis(this.columns.find((column) => column.name === this.names.y));
    const figure = newFigure({
      height: 300,
      x_range: this.x.range,
      y_range: this.y.range,
      x_axis_type: this.x.logarithmic ? "log" : "linear",
      y_axis_type: this.y.logarithmic ? "log" : "linear",
      x_axis_label: this.x.column.axis,
      y_axis_label: this.y.column.axis,
    });
    this.setTicks(figure.xaxis, this.x.column);
    this.setTicks(figure.yaxis, this.y.column);
    this.sources = [...this.kinds].reverse().map((look) => this.addMarks(figure, look)).reverse();
    this.ring = this.addMarks(figure, { marker: "circle", size: 19, colour: PICKED, line: 3, level: "overlay" });
    figure.on_event("tap", ({ x, y }) => this.pickNear(x, y));
    if (this.onBox && !matchMedia("(pointer: coarse)").matches) this.addBox(figure); // a finger's drag scrolls
    this.show(this.points);
    return this.frame.show(figure);
  }

  setTicks(axis, { labels, whole }) {
    if (whole) axis.ticker = wholeTicks();
    if (!labels) return;
    axis.ticker = new Bokeh.FixedTicker({ ticks: [...labels.keys()] });
    axis.major_label_overrides = new Map(labels.map((text, place) => [place, text.replaceAll("$", "")]));
  }

  addMarks(figure, { name, marker, size, colour, filled, line = 1.3, level = "glyph" }) {
    const source = new Bokeh.ColumnDataSource({ name: name ?? "picked", data: { x: [], y: [] } });
    const paint = filled ? { fill_color: colour, line_color: null } : { fill_color: null, line_color: colour };
    figure.scatter({ x: { field: "x" }, y: { field: "y" }, source, marker, size, level, line_width: line, ...paint });
    return source;
  }

  addBox(figure) {
    const tool = new Bokeh.BoxSelectTool({ renderers: [] });
    figure.add_tools(tool);
    figure.toolbar.active_drag = tool;
    figure.on_event("selectiongeometry", ({ geometry, final }) => {
      if (!final) return;
      const bounds = (axis, ...ends) => ({ column: axis.column, low: Math.min(...ends), high: Math.max(...ends) });
      this.onBox([bounds(this.x, geometry.x0, geometry.x1), bounds(this.y, geometry.y0, geometry.y1)]);
    });
  }

  /** Draws these points, and fits the axes to them. */
  show(points) {
    this.points = points;
    this.placed = points.filter((point) => Number.isFinite(this.x.places[point] + this.y.places[point]));
    this.x.fit(this.placed);
    this.y.fit(this.placed);
    this.sources.forEach((source, kind) => {
      source.data = this.coordinates(this.thinned(this.placed.filter((point) => this.kind[point] === kind)));
    });
    const omitted = points.length - this.placed.length;
    const cause = this.x.logarithmic || this.y.logarithmic ? "no value, or zero on a logarithmic axis" : "no value";
    this.omitted.textContent = omitted ? `${counted(omitted)} of ${counted(points.length)} are not drawn: ${cause}.` : "";
    this.mark(this.picked);
  }

  thinned(points) {
    if (points.length <= MOST_POINTS) return points;
    const taken = new Uint8Array(CELLS * CELLS);
    const cell = (axis, point) => Math.floor(CELLS * axis.share(axis.places[point]));
    return points.filter((point) => {
      const place = cell(this.x, point) * CELLS + cell(this.y, point);
      const isFirst = !taken[place];
      taken[place] = 1;
      return isFirst;
    });
  }

  coordinates(points) {
    const along = (axis) => Array.from(points, (point) => axis.column.values[point]);
    return { x: along(this.x), y: along(this.y) };
  }

  mark(point) {
    this.picked = point;
    this.ring.data = this.coordinates(point === undefined ? [] : [point]);
  }

  pickNear(x, y) {
    const { inner_width: width, inner_height: height } = this.frame.figure;
    const across = this.x.shareOfValue(x);
    const up = this.y.shareOfValue(y);
    let nearest;
    let least = REACH;
    for (const point of this.placed) {
      const dx = width * (this.x.share(this.x.places[point]) - across);
      const dy = height * (this.y.share(this.y.places[point]) - up);
      const distance = Math.hypot(dx, dy) - this.kinds[this.kind[point]].size / 2; // a large mark is a large target
      if (distance < least) {
        nearest = point;
        least = distance;
      }
    }
    if (nearest !== undefined) this.onPick(nearest);
  }
}

/** A state's values along the sites, over those of its neighbours. */
class Curves {
  constructor({ name, x, y, count, yRange }) {
    this.frame = new Frame(`${y} against ${x}`);
    this.own = new Bokeh.ColumnDataSource({ name, data: { x: [], y: [] } });
    this.others = new Bokeh.ColumnDataSource({ data: { xs: [], ys: [] } });
    const range = yRange ? new Bokeh.Range1d({ start: yRange[0], end: yRange[1] }) : new Bokeh.DataRange1d({ start: 0 });
    const figure = newFigure({ height: 160, x_axis_label: x, y_axis_label: y, x_range: [0.5, count + 0.5], y_range: range });
    figure.xaxis.ticker = wholeTicks();
    const fields = { x: { field: "x" }, y: { field: "y" }, source: this.own, color: "#0072B2" };
    figure.multi_line({ xs: { field: "xs" }, ys: { field: "ys" }, source: this.others, color: "#bbbbbb" });
    figure.line({ ...fields, line_width: 2 });
    figure.scatter({ ...fields, size: 5 });
    this.figure = figure;
  }

  draw() {
    return this.frame.show(this.figure);
  }

  show(values, others) {
    const sites = (curve) => curve.map((_, place) => place + 1);
    this.own.data = { x: sites(values), y: values };
    this.others.data = { xs: others.map(sites), ys: others };
  }
}

function legendMark({ colour, symbol }) {
  return element("span", { style: `color: ${colour}`, "aria-hidden": true }, ` ${symbol}`);
}

// Two plots and a table of the same states, the filters that choose them, and the state that is picked.

const ROWS_PER_PAGE = 15;
const ALL = "";
const TABLE_COLUMNS = ["row", "energy", "entropy", "significance", "q"];
const LABEL_COLUMNS = ["sector", "block"]; // last, since a phone shows only the first few
const LEAST_VISIBLE = 150; // pixels of a portrait below its heading, or the page scrolls to it
const BOX_DIGITS = 3; // of a box's width, to which its edges are rounded

class Explorer {
  constructor(data) {
    const states = new States(data);
    this.states = states;
    this.order = { column: states.column.row, sign: 1 };
    this.plots = states.plotted.map(
      (y) =>
        new Scatter({
          columns: states.columns,
          kind: states.kind,
          kinds: states.kinds,
          x: "energy",
          y,
          onPick: (state) => this.reveal(state),
          onBox: (bounds) => this.narrow(bounds),
          onAxes: () => this.list(),
        }),
    );
    this.portrait = new Portrait(states);
    this.table = element("div", { class: "scroll states", tabindex: 0 });
    this.previous = element("button", { onclick: () => this.turnTo(this.page - 1) }, "Previous");
    this.next = element("button", { onclick: () => this.turnTo(this.page + 1) }, "Next");
    this.count = element("output");
    const pager = element("div", { class: "controls" }, this.previous, this.next, this.count);
    this.filters = element("div");
    this.resetter = element("button", { onclick: () => keepingFocus(() => this.reset(), () => this.resetter) }, "Reset");
    const plots = element("div", { class: "plots" }, ...this.plots.map((plot) => plot.node));
    const left = element("div", {}, this.filters, plots, pager, this.table);
    this.node = element("div", { class: "explorer" }, left, this.portrait.node);
  }

  async draw() {
    const drawings = [...this.plots.map((plot) => plot.draw()), this.portrait.draw()];
    this.reset();
    this.pick(this.states.ofRow(this.states.first));
    await Promise.all(drawings);
  }

  // Filters

  reset() {
    const { states } = this;
    const counts = states.kinds.map(() => 0);
    for (const kind of states.kind) counts[kind]++;
    // Arbitrary vectors would show scars that are none, unless there is nothing else to show.
    this.kindShown = states.kinds.map(({ name }, kind) => name !== "arbitrary" || counts[kind] === states.count);
    this.chosen = { sector: ALL, block: ALL };
    this.conditions = [];
    this.problem = element("span", { class: "problem", role: "alert" });
    this.text = element("input", {
      type: "text",
      "aria-label": "conditions",
      placeholder: "entropy < 2, energy > -1",
      onchange: () => this.readConditions(),
    });
    const boxes = states.kinds.flatMap((look, kind) => (counts[kind] ? [this.kindBox(look, kind, counts[kind])] : []));
    const lists = Object.keys(this.chosen).flatMap((name) => this.valueList(states.column[name]));
    this.filters.replaceChildren(
      element("div", { class: "controls" }, ...boxes),
      element("div", { class: "controls" }, ...lists, element("label", {}, "where ", this.text), this.resetter, this.problem),
    );
    this.filter();
  }

  kindBox(look, kind, count) {
    const toggle = (event) => {
      this.kindShown[kind] = event.target.checked;
      this.filter();
    };
    const box = element("input", { type: "checkbox", checked: this.kindShown[kind], onchange: toggle });
    return element("label", {}, box, legendMark(look), ` ${look.many} (${counted(count)})`);
  }

  valueList(column) {
    const values = [...new Set(column.values)].sort((first, second) => first - second);
    if (values.length < 2) return [];
    const options = values.map((value) => [String(value), column.labels?.[value] ?? String(value)]);
    const choose = (value) => {
      this.chosen[column.name] = value;
      this.filter();
    };
    return [choice(column.heading, [[ALL, "all"], ...options], ALL, choose)];
  }

  readConditions() {
    try {
      this.conditions = this.states.conditions(this.text.value);
    } catch (error) {
      this.problem.textContent = error.message;
      return;
    }
    this.problem.textContent = "";
    this.filter();
  }

  /** A box becomes conditions that the reader can see and edit. They replace earlier ones on the same columns. */
  narrow(bounds) {
    const numeric = bounds.filter(({ column, low, high }) => !column.labels && high > low);
    const kept = this.conditions.filter((condition) => !numeric.some(({ column }) => column === condition.column));
    const added = numeric.flatMap(({ column, low, high }) => {
      const unit = column.logarithmic && low > 0 ? Math.min(low, high - low) : high - low;
      const decimals = Math.min(100, Math.max(0, BOX_DIGITS - 1 - Math.floor(Math.log10(unit))));
      const edge = (value) => Number(value.toFixed(decimals));
      return [`${column.name} > ${edge(low)}`, `${column.name} < ${edge(high)}`];
    });
    this.text.value = [...kept.map((condition) => condition.text), ...added].join(", ");
    this.readConditions();
  }

  filter() {
    const { states } = this;
    const tests = this.conditions.map((condition) => condition.holds);
    for (const [name, value] of Object.entries(this.chosen)) {
      if (value !== ALL) tests.push((state) => states.column[name].values[state] === Number(value));
    }
    const passes = (state) => this.kindShown[states.kind[state]] && tests.every((holds) => holds(state));
    this.shown = [...states.kind.keys()].filter(passes);
    for (const plot of this.plots) plot.show(this.shown);
    this.sort();
  }

  // The table

  sort() {
    const { column, sign } = this.order;
    this.sorted = [...this.shown].sort((first, second) => compare(column.values[first], column.values[second], sign));
    this.turnTo(0);
  }

  turnTo(page) {
    this.page = page;
    this.list();
  }

  list() {
    const { states } = this;
    const plotted = this.plots.flatMap((plot) => Object.values(plot.names));
    const filtered = this.conditions.map((condition) => condition.column.name);
    const names = new Set([...TABLE_COLUMNS, ...plotted, ...filtered, ...LABEL_COLUMNS, this.order.column.name]);
    const columns = [...names].map((name) => states.column[name]).filter(Boolean);
    const first = this.page * ROWS_PER_PAGE;
    const listed = this.sorted.slice(first, first + ROWS_PER_PAGE);
    const rows = listed.map((state) => [
      stateLink(states, state),
      ...columns.slice(1).map((column) => states.text(column, state)),
      states.kinds[states.kind[state]].name,
    ]);
    const node = table([...columns.map((column) => this.heading(column)), "kind"], rows);
    node.tBodies[0].rows[listed.indexOf(this.picked)]?.classList.add("picked");
    this.table.replaceChildren(node);

    const last = first + listed.length;
    const range = listed.length ? `; the table shows ${counted(first + 1)} to ${counted(last)}` : "";
    this.count.value = `${counted(this.sorted.length)} of ${counted(states.count)} states pass the filters${range}.`;
    this.previous.disabled = first === 0;
    this.next.disabled = last >= this.sorted.length;
  }

  heading(column) {
    const isSorted = column === this.order.column;
    const sort = () => {
      this.order = { column, sign: isSorted ? -this.order.sign : 1 };
      keepingFocus(() => this.sort(), () => this.table.querySelector("[aria-sort] button"));
    };
    const direction = isSorted && (this.order.sign > 0 ? "ascending" : "descending");
    const button = element("button", { onclick: sort }, column.heading);
    return element("th", { "aria-sort": direction, title: column.meaning }, button);
  }

  // The picked state

  pickRow(row) {
    const state = this.states.ofRow(row);
    if (state < 0) return;
    const list = document.activeElement.closest(".states, .neighbours");
    keepingFocus(() => this.reveal(state), () => list?.querySelector(".picked a"));
  }

  reveal(state) {
    this.pick(state);
    this.portrait.node.scrollTop = 0;
    const { top, bottom } = this.portrait.parts.heading.getBoundingClientRect();
    if (top < 0 || bottom > innerHeight - LEAST_VISIBLE) jumpTo(this.portrait.node);
  }

  pick(state) {
    this.picked = state;
    for (const plot of this.plots) plot.mark(state);
    this.portrait.show(state);
    const place = this.sorted.indexOf(state);
    this.turnTo(place < 0 ? this.page : Math.floor(place / ROWS_PER_PAGE));
    for (const link of this.node.closest("main, article").querySelectorAll(".listing a[data-row]")) {
      link.closest("tr").classList.toggle("picked", Number(link.dataset.row) === this.states.row(state));
    }
  }
}

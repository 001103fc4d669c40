// The panel that shows one state.

const KEY_COLUMNS = ["entropy", "significance", "q"];
const NEIGHBOUR_COLUMNS = ["energy", "entropy", "q"];

function stateLink(states, state) {
  return element("a", { href: "#explorer", "data-row": states.row(state) }, String(states.row(state)));
}

class Portrait {
  constructor(states) {
    this.states = states;
    const { sites, profileAxis, profileRange } = states.portraits;
    const margin = PADDING * (profileRange[1] - profileRange[0]);
    const yRange = [profileRange[0] - margin, profileRange[1] + margin];
    this.profile = new Curves({ name: "profile", x: "site", y: profileAxis, count: sites, yRange });
    this.cuts = new Curves({ name: "cuts", x: "cut after site", y: "entropy (nats)", count: sites - 1 });
    this.parts = {};
    const part = (name) => (this.parts[name] = element("div", { class: name }));
    this.node = element(
      "aside",
      { class: "portrait", "aria-live": "polite" },
      part("heading"),
      element("h4", {}, "Main configurations"),
      part("configurations"),
      element("h4", {}, "Site profile"),
      this.profile.frame.node,
      part("profile"),
      element("h4", {}, "Entanglement by cut"),
      this.cuts.frame.node,
      part("cuts"),
      element("h4", {}, "Neighbours in energy"),
      part("neighbours"),
      element("h4", {}, "Numbers"),
      part("numbers"),
    );
  }

  draw() {
    return Promise.all([this.profile.draw(), this.cuts.draw()]);
  }

  show(state) {
    const { states, parts } = this;
    const row = states.row(state);
    const around = states.withNeighbours(state);
    const neighbours = around.filter((other) => other !== state);
    parts.heading.replaceChildren(...this.heading(state));
    parts.configurations.replaceChildren(this.configurations(state));
    this.showCurves("profile", (each) => states.profile(each), state, neighbours, `run.state(${row})`);
    this.showCurves("cuts", (each) => states.entropies(each), state, neighbours, `run.entropy(cut, ${row})`);
    parts.neighbours.replaceChildren(this.neighbours(state, around));
    parts.numbers.replaceChildren(this.numbers(state));
  }

  heading(state) {
    const { states } = this;
    const text = (name) => states.text(states.column[name], state);
    const kind = states.reasons[states.row(state)] ?? states.kinds[states.kind[state]].one;
    const keys = KEY_COLUMNS.filter((name) => name in states.column).map((name) => `${name} ${text(name)}`);
    return [
      element("h3", {}, `Row ${text("row")}, E = ${text("energy")}`),
      element("p", {}, `${kind[0].toUpperCase()}${kind.slice(1)}. Sector ${text("sector")}, block ${text("block")}.`),
      element("p", {}, keys.join(" · ")),
    ];
  }

  configurations(state) {
    const main = this.states.configurations(state);
    if (!main) return this.missing(state, `run.state(${this.states.row(state)})`);
    const rows = main.map(({ digits, weight, ties }) => [element("code", {}, digits), shortText(weight), counted(ties)]);
    const covered = main.reduce((sum, { weight, ties }) => sum + weight * ties, 0);
    const share = `${Math.min(100, 100 * covered).toPrecision(3)}%`;
    const note = `Each stands for all those of the same weight |ψ|². Together they hold ${share} of the state.`;
    return element("div", {}, table(["configuration", "weight", "how many"], rows), element("small", {}, note));
  }

  showCurves(name, curveOf, state, neighbours, call) {
    const own = curveOf(state);
    const others = own ? neighbours.map(curveOf).filter(Boolean) : [];
    this[name].show(own ?? [], others);
    this[name].frame.node.hidden = !own;
    const note = others.length ? `The grey lines belong to ${others.length} of its neighbours.` : "";
    this.parts[name].replaceChildren(own ? element("small", {}, note) : this.missing(state, call));
  }

  missing(state, call) {
    if (!this.states.portraits.kept[state]) return element("p", {}, "The run did not keep this state's vector.");
    return element("p", {}, "The page lacks this. In Python, ", element("code", {}, call), " gives it.");
  }

  neighbours(state, around) {
    const { states } = this;
    if (around.length === 1) return element("p", {}, "No other state on this page has its quantum numbers.");
    const columns = NEIGHBOUR_COLUMNS.map((name) => states.column[name]).filter(Boolean);
    const rows = around.map((each) => [
      stateLink(states, each),
      ...columns.map((column) => states.text(column, each)),
      states.kinds[states.kind[each]].name,
    ]);
    const node = table(["row", ...columns.map((column) => column.heading), "kind"], rows);
    node.tBodies[0].rows[around.indexOf(state)].classList.add("picked");
    const note = states.isSample ? "These are the nearest in this page's sample. The run may have nearer ones." : "";
    return element("div", {}, node, element("small", {}, note));
  }

  numbers(state) {
    const rows = this.states.columns.map((column) => [
      element("div", {}, element("code", {}, column.name), element("small", {}, column.meaning)),
      this.states.text(column, state),
    ]);
    return table(["column", "value"], rows);
  }
}

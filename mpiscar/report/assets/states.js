// A run's states, as explorer.py packed them. A `state` is a place in these arrays, which ascend in energy.

const DIGITS = 4;
const CONDITION = /^([\w ]+?)\s*(<=|>=|==|!=|<|>|=)\s*(\S+)$/;
const COMPARISONS = {
  "<": (value, limit) => value < limit,
  ">": (value, limit) => value > limit,
  "<=": (value, limit) => value <= limit,
  ">=": (value, limit) => value >= limit,
  "=": (value, limit) => value === limit,
  "==": (value, limit) => value === limit,
  "!=": (value, limit) => value !== limit,
};

class States {
  constructor({ about, table, portraits }) {
    Object.assign(this, about, table, { portraits });
    this.count = this.kind.length;
    this.column = Object.fromEntries(this.columns.map((column) => [column.name, column]));
    this.outlinePlace = placesOfTrue(portraits.outlined);
    this.cutPlace = placesOfTrue(portraits.cut);
  }

  row(state) {
    return this.column.row.values[state];
  }

  ofRow(row) {
    return this.column.row.values.indexOf(row);
  }

  /** A value as it is printed, so that a filter agrees with what the reader sees. */
  number(column, state) {
    const value = column.values[state];
    return column.values instanceof Float32Array ? Number(value.toPrecision(DIGITS)) : value;
  }

  text(column, state) {
    const value = column.values[state];
    if (column.labels) return column.labels[value];
    if (Number.isNaN(value)) return DASH;
    if (column.decimals) return value.toFixed(column.decimals);
    return column.whole ? String(value) : shortText(value);
  }

  /** The state and those nearest to it in energy with the same quantum numbers, ascending. */
  withNeighbours(state) {
    const energies = this.column.energy.values;
    const series = [];
    this.series.forEach((number, other) => number === this.series[state] && series.push(other));
    const place = series.indexOf(state);
    const around = series.slice(Math.max(0, place - this.neighbours), place + this.neighbours + 1);
    const distance = (other) => (other === state ? -1 : Math.abs(energies[other] - energies[state]));
    around.sort((first, second) => distance(first) - distance(second));
    return around.slice(0, this.neighbours + 1).sort((first, second) => first - second);
  }

  profile(state) {
    const { profile, sites, profileScale } = this.portraits;
    return record(profile, this.outlinePlace[state], sites)?.map((value) => value / profileScale);
  }

  entropies(state) {
    const { entropies, sites, entropyScale } = this.portraits;
    return record(entropies, this.cutPlace[state], sites - 1)?.map((value) => value / entropyScale);
  }

  configurations(state) {
    const { configurations, weights, ties, main, levels, sites } = this.portraits;
    const own = (array) => record(array, this.outlinePlace[state], main);
    const all = own(configurations)?.map((configuration, place) => ({
      digits: configuration.toString(levels).padStart(sites, "0"),
      weight: own(weights)[place],
      ties: own(ties)[place],
    }));
    return all?.filter(({ ties }) => ties > 0);
  }

  /** The tests that a text such as "entropy < 2, q > 0.5" asks for. It throws where the text means nothing. */
  conditions(text) {
    const parts = text.split(/,|&+|\band\b/i).map((part) => part.trim());
    return parts.filter(Boolean).map((part) => {
      const [, name, sign, number] = part.match(CONDITION) ?? [];
      const limit = Number(number);
      if (Number.isNaN(limit)) throw new Error(`Write “${part}” as a column, a sign and a number, such as entropy < 2.`);
      const wanted = name.toLowerCase();
      const numeric = this.columns.filter((column) => !column.labels);
      const column = numeric.find((each) => [each.name, each.heading].some((text) => text.toLowerCase() === wanted));
      if (!column) throw new Error(`“${name}” is no column of numbers. Use ${numeric.map((each) => each.name).join(", ")}.`);
      return { text: part, column, holds: (state) => COMPARISONS[sign](this.number(column, state), limit) };
    });
  }
}

function shortText(value) {
  const isTiny = value !== 0 && Math.abs(value) < 1e-3;
  return isTiny ? value.toExponential(DIGITS - 1) : value.toPrecision(DIGITS);
}

/** For each true flag, how many come before it, and -1 for the others. */
function placesOfTrue(flags) {
  let earlier = 0;
  return Int32Array.from(flags, (flag) => (flag ? earlier++ : -1));
}

function record(array, place, length) {
  return place < 0 ? undefined : Array.from(array.subarray(place * length, (place + 1) * length));
}

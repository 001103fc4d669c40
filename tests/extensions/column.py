"""A column of one's own: the Shannon entropy of a state in the site basis."""

from scipy.special import entr

import mpiscar


def shannon(states):
    return entr(states.probabilities).sum(axis=1)


mpiscar.COLUMNS.add(mpiscar.Column("shannon", "The Shannon entropy over configurations.", shannon))

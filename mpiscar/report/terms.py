"""The page's terms. Each is explained below the first part that uses it."""

import html
import re
from dataclasses import dataclass

from mpiscar.analysis.level_statistics import GOE, GSE, GUE, POISSON
from mpiscar.scars.eigenstates import EDGE_SHARE, FEWEST_STATES


@dataclass(frozen=True)
class Term:
    """`pattern` finds its uses, at the start of a word in lower case. By default it is the name."""

    name: str
    meaning: str
    pattern: str = ""

    def occurs_in(self, text: str) -> bool:
        return any(_starts_word(text, found.start()) for found in re.finditer(self.pattern or self.name.lower(), text))


def _starts_word(text: str, place: int) -> bool:
    """A pattern that began with this test would take twenty times as long to search for."""
    return place == 0 or not text[place - 1].isalnum()


TERMS = (
    Term("Eigenstate", "A state of definite energy. That energy is called its level.", "eigenstate|level"),
    Term("Thermal", "Like equilibrium at its energy, as nearly all eigenstates of a chaotic model are."),
    Term("Scar", "An eigenstate that is not thermal, although those around it in energy are."),
    Term(
        "Exact scar",
        "One that obeys a local rule: operators on a few neighbouring sites annihilate it, that is, turn it into zero.",
        "exact scar|annihilat|local rule",
    ),
    Term(
        "Terms of a rule",
        "Each string acts on neighbouring sites, wherever it fits, and can be pasted into a job. In it, 0 and 1 keep "
        "only that value of a site, + and - raise and lower it, and X, Y and Z are spin operators. A "
        "term may also be a matrix.",
        "each of these terms",
    ),
    Term("Approximate scar", "One that nearly obeys a local rule, or that carries much of a state that revives."),
    Term("Tower", "A family of scars with one origin, often evenly spaced in energy."),
    Term(
        "Given, found", "The job or its preset named the scar, or the search came upon it unaided.", r"given\)|found\)"
    ),
    Term(
        "Configuration",
        "The value of each site, such as 0101, with site 1 first. It is the simplest product state: one with no "
        "entanglement. A short pattern repeats to fill the sites.",
        "configuration|product state",
    ),
    Term("Revival", "The return of a state close to itself, after it has evolved for some time.", "reviv"),
    Term("Fidelity", "The probability of finding an evolving state as it began."),
    Term("Quench", "The evolution in time of a state that is not an eigenstate."),
    Term("Chaotic", "With levels that repel each other, as those of a random matrix do.", "chao[st]"),
    Term("Integrable", "With so many conserved quantities that no eigenstate is thermal."),
    Term("Localised", "Kept from thermalising by strong disorder."),
    Term(
        "Spacing ratio",
        f"The smaller of two consecutive gaps between levels over the larger. Its mean is {POISSON.mean_ratio:.3f} for "
        f"independent levels (Poisson). For chaotic ones it is {GOE.mean_ratio:.3f} (GOE), {GUE.mean_ratio:.3f} (GUE) "
        f"or {GSE.mean_ratio:.3f} (GSE), as their symmetry under time reversal decides.",
        "spacing ratio|ratios|level spacings|poisson",
    ),
    Term(
        "Bulk",
        f"All but the outer {EDGE_SHARE:.0%} of the levels at each end, where H mixes {FEWEST_STATES} states or more. "
        "Half as many do for a given scar.",
    ),
    Term("Candidate", "A state in no tower that stands out from its neighbours by more than chance allows."),
    Term("Tested state", "One that could be a candidate: in the bulk, with enough neighbours, and no scar.", "tested"),
    Term("Neighbours", "The states nearest in energy that have the same quantum numbers.", "neighbours"),
    Term(
        "Significance",
        "By how many standard deviations (sigma) a state stands out from its neighbours.",
        "significance|sigma",
    ),
    Term("False discovery rate", "The share of the candidates that may be expected to stand out by chance alone."),
    Term(
        "Entropy",
        "How strongly one half of the sites is entangled with the other, in nats (natural logarithms). Thermal states "
        "have nearly the most that their energy allows.",
        "entrop",
    ),
    Term(
        "QCNN, q",
        "The classifier is a quantum convolutional neural network, trained on the scars. Its output q runs from 0, "
        "unlike them, to 1, like them.",
        r"qcnn|classifier|network|q\b",
    ),
    Term("Marked", "With a q above the network's threshold. A mark alone is weak evidence.", "mark(ed|ing| it)"),
    Term("Angles, engine", "The network's adjustable parameters, and the program that simulates it.", "angles"),
    Term("Restart", "One more training of the network, from other random angles."),
    Term("Known scar", "One of those that the network is to learn: the given scars, or else the found ones."),
    Term("Loss", "The network's mean error on its training states: 0 is perfect, and 0.5 is guessing.", r"loss\b"),
    Term("Row", "A state's number in the run's table, from 0, by ascending energy.", r"rows?\b"),
    Term("Sector", "The states with one value of a conserved number that the job names, or else all: sector 0."),
    Term(
        "Block",
        "The states of a sector with the same symmetry labels, such as the momentum k, or the sign under a "
        "reflection or a flip of all spins.",
        r"blocks?\b",
    ),
    Term("n_dw", "Half the number of domain walls, which are bonds between a 0 and a 1. It names the sector."),
    Term("Fragment", "A set of configurations that H connects with each other and with no others."),
    Term("Dimension", "The number of configurations, and so of eigenstates."),
    Term(
        "Participation ratio",
        "Σ|ψ|⁴ over the configurations: 1 for a single one, and small for a state that is spread over many.",
    ),
    Term(
        "Reference state",
        "The product state whose revivals are followed. An eigenstate's overlap is its share of that state's weight.",
        "reference (state|overlap)",
    ),
    Term(
        "Arbitrary vector",
        "Where eigenstates share a level, which is then degenerate, any mixture of them is one too. The numbers "
        "of a single one may then mean nothing.",
        "arbitrary|degenerate",
    ),
    Term("Profile", "The mean of an operator on each site."),
    Term(
        "Entanglement by cut",
        "The entropy of sites 1 to c, for each c. A thermal state's rises steeply with c.",
    ),
    Term("Slice", "A range of energy within one block, which is solved alone."),
    Term(
        "Proved count",
        "The levels found match an independent count, so none is missing.",
        "counts? (not )?proved",
    ),
    Term("Quasimode", "An eigenstate of a small effective model for the scars."),
    Term("Bound state", "A few flipped sites that move through the chain together.", "bound.state"),
    Term("Point", "One setting of the keys that a sweep varies.", r"points? (of|has|\d|can|to open|and)|points?'"),
    Term("Seed", "The number that fixes a run's random choices, such as its disorder."),
)

_IMAGE = re.compile(r'<img [^>]*alt="([^"]*)"[^>]*>')
_MARKUP = re.compile(r"<script.*?</script>|<pre.*?</pre>|<tbody.*?</tbody>|<[^>]*>", re.DOTALL)


class Glossary:
    """The terms that one page has yet to explain."""

    def __init__(self) -> None:
        self._unexplained = list(TERMS)

    def first_used_in(self, markup: str) -> list[Term]:
        """The new terms in some HTML, and those that their meanings use in turn."""
        text = html.unescape(_MARKUP.sub(" ", _IMAGE.sub(r" \1 ", str(markup))))
        found: list[Term] = []
        while new := [term for term in self._unexplained if term.occurs_in(text.lower())]:
            self._unexplained = [term for term in self._unexplained if term not in new]
            found += new
            text = " ".join(term.meaning for term in new)
        return sorted(found, key=TERMS.index)

import numpy as np
import pytest

from mpiscar.models.xorx import tower_scar, xorx
from mpiscar.qcnn.layout import enhanced_qcnn
from mpiscar.qcnn.training.examples import Examples
from mpiscar.qcnn.training.restarts import train
from mpiscar.qcnn.training.schedule import Schedule
from mpiscar.qcnn.training.trainer import Trainer
from tests.qcnn.reference import qiskit_scores, random_states

SECTOR = xorx(8, n_dw=[2]).sector()
EXAMPLES = Examples(configurations=SECTOR.configurations(), scars=tower_scar(SECTOR))
NETWORK = enhanced_qcnn(8, preprocessing=1)


@pytest.mark.parametrize("loss", ["mae", "mse"])
def test_training_separates_the_classes_and_reports_the_true_loss(loss):
    trained = train(NETWORK, EXAMPLES, Schedule(steps=300, loss=loss), restarts=2)
    basis = np.linalg.qr(EXAMPLES.scars, mode="complete")[0]
    q = qiskit_scores(trained.network, 8, EXAMPLES.configurations, basis)
    assert q[0] > 0.95
    assert trained.quality.lowest_scar_q == pytest.approx(q[0], abs=1e-5)
    assert trained.quality.loss == pytest.approx((1 - q[0] + q[1:].mean()) / 2, abs=1e-5)
    assert trained.quality.loss < 0.15


def test_an_interruption_does_not_change_the_outcome():
    def trainer():
        return Trainer(NETWORK, EXAMPLES, Schedule(steps=20))

    straight = trainer().advance(trainer().start(3), 20)
    resumed = trainer().advance(trainer().advance(trainer().start(3), 7), 20)
    assert np.array_equal(straight.angles, resumed.angles)
    assert not np.allclose(straight.angles, trainer().advance(trainer().start(4), 20).angles)


def test_snapshots_lead_to_the_result():
    trained = train(NETWORK, EXAMPLES, Schedule(steps=10), restarts=2, snapshots=(10, 0, 5))
    assert trained.snapshots[10] == trained.network != trained.snapshots[5] != trained.snapshots[0]


def test_draws_average_to_the_complement_of_the_scars_and_the_held_out_states():
    rng = np.random.default_rng(0)
    states = random_states(rng, 12, 3)
    scars = states[:, [0, 1, 1]]  # neither orthogonal nor independent
    mixture = Examples(configurations=np.arange(12), scars=scars, held_out=states[:, 2:]).other_mixture
    draws = np.hstack([mixture.draw(rng, 2) for _ in range(4000)])
    complement = np.eye(12) - states @ np.linalg.pinv(states)
    assert np.abs(draws @ draws.conj().T / 4000 - complement / 9).max() < 0.01
    assert np.abs(states.T @ draws).max() < 1e-12


def test_a_sector_that_holds_only_its_scar_trains():
    examples = Examples(configurations=np.zeros(1, np.int64), scars=np.ones((1, 1)))
    quality = train(enhanced_qcnn(4), examples, Schedule(steps=100), restarts=1).quality
    assert quality.lowest_scar_q > 0.99
    assert quality.mean_other_q == 0

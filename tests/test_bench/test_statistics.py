import numpy as np
import pytest
from scipy import stats

from bench.results import metrics
from bench.results.records import BlackBoxRecord, TransferRecord
from bench.results.statistics import Estimate, Rate, auc, gap, holm


def estimate(hits, eligible=True):
    return Estimate.of_rates([Rate.of(np.array(hits, bool), eligible)])


def test_t_rate_counted_by_hand():
    record = TransferRecord.model_construct(
        labels=np.zeros(6, int),
        clean=np.zeros(6, int),
        targets=None,
        members_clean=np.array([[0, 0, 0, 0, 0, 1], [0, 0, 0, 0, 1, 0]]),
        members_attacked=np.array([[[1, 2, 1, 0, 1, 1], [2, 0, 0, 1, 1, 1]], [[0, 1, 1, 1, 1, 1], [0, 0, 1, 2, 1, 0]]]),
    )
    # Both are right on images 0-3. Member 0's attack works on 0-2 and carries over on 0; member 1's on 2-3, both.
    assert [[rate.value for rate in row] for row in metrics.transfer_matrix(record)] == [[1, 1 / 3], [1, 1]]
    rates = {name: rate.value for name, rate in metrics.transfer_rates(record).items()}
    assert rates == pytest.approx(
        {
            "t_rate": 2 / 3,
            "member_accuracy": 5 / 6,
            "member_robust": 4 / 12,
            "member_robust_if_correct": 2 / 5,
            "ensemble_accuracy": 1,
        }
    )
    # Towards class 1, member 0 arrives on images 0 and 2, and member 1 follows on neither; the other way, on 2.
    targeted = record.model_copy(update={"targets": np.ones(6, int)})
    assert metrics.transfer_rates(targeted)["targeted_t_rate"].value == (0 + 1) / 2


def test_black_box_figures_counted_by_hand():
    outcomes = {
        "clean": [0, 0, 0, 0, 1],
        "source_clean": [0, 0, 0, 1, 0],
        "source_attacked": [1, 1, 0, 1, 1],
        "attacked": [0, 1, 0, 0, 0],
    }
    record = BlackBoxRecord.model_construct(
        labels=np.zeros(5, int), **{name: np.array(v) for name, v in outcomes.items()}
    )
    rates = {name: rate.value for name, rate in metrics.black_box_rates(record).items()}
    assert rates == {"accuracy": 4 / 5, "one_minus_t_rate": 1 / 2, "black_box_accuracy": 3 / 5}


def test_nothing_eligible_is_undefined_not_zero():
    assert estimate([1, 1], np.zeros(2, bool)).value is None
    assert estimate([[1, 1], [1, 0]], np.array([[False, False], [True, True]])).value == 0.5


@pytest.mark.parametrize("hits", [0, 1, 62, 200])
def test_interval_of_a_plain_share_is_clopper_pearson(hits):
    expected = stats.binomtest(hits, 200).proportion_ci()
    assert estimate(np.arange(200) < hits).interval == pytest.approx(expected)
    assert estimate([np.arange(200) < hits] * 3).interval == pytest.approx(expected)  # copies add no evidence


@pytest.mark.parametrize(("truth", "images"), [(0.5, 200), (0.05, 200), (0.9, 40)])
def test_intervals_cover_means_of_correlated_conditional_shares(truth, images):
    rng, covered, widths = np.random.default_rng(0), 0, []
    for _ in range(1500):
        difficulty = rng.normal(size=images)
        hits = 0.8 * difficulty + 0.6 * rng.normal(size=(6, images)) < stats.norm.ppf(truth)
        low, high = (found := estimate(hits, rng.random((6, images)) < 0.5)).interval
        covered += low <= truth <= high
        widths.append((high - low, found.value))
    assert covered / 1500 > 0.935
    assert np.mean(widths, 0)[0] < 1.4 * 3.92 * np.std(widths, 0)[1]


def test_paired_test_of_plain_shares_is_mcnemars():
    first, second = [1] * 12 + [0] * 3 + [1] * 50, [0] * 12 + [1] * 3 + [1] * 50
    assert gap(estimate(first), estimate(second)).p_value == pytest.approx(stats.binomtest(3, 15).pvalue)


def test_paired_test_keeps_its_level_when_training_seeds_vary():
    rng = np.random.default_rng(0)

    def model(difficulty):
        return Estimate.of_rates(
            [Rate.of(difficulty + rng.normal(0, 0.2) + rng.normal(0, 0.3, 500) < 0) for _ in range(3)]
        )

    p_values = [gap(model(difficulty), model(difficulty)).p_value for difficulty in rng.normal(size=(600, 500))]
    assert 0.01 < np.mean(np.array(p_values) < 0.05) < 0.08


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


def test_auc_uses_right_endpoints():
    radii = np.array([0.125, 0.25, 0.375, 0.5])
    assert auc(radii, 1 - 2 * radii) == pytest.approx(3 / 8)
    assert auc([0, 0.1, 0.4], [1, 0.8, 0.4]) == pytest.approx(0.5)
    # The slides' robust model, interpolated between its two published accuracies; they print 0.767.
    assert auc(radii, np.interp(radii, [0, 0.5], [0.883, 0.687])) == pytest.approx(0.767, abs=0.007)


@pytest.mark.parametrize("count", [6, 9, 24, 121])
def test_the_median_time_has_scipys_interval(count):
    seconds = np.random.default_rng(count).lognormal(size=count)
    found = Estimate.of_timings(seconds.tolist())
    assert (found.value, found.interval) == (np.median(seconds), stats.quantile_test(seconds).confidence_interval())


def test_a_ratio_of_times_covers_the_truth_and_a_noisy_one_decides_nothing():
    rng = np.random.default_rng(0)
    ratios = [
        Estimate.of_timings(1.05 * rng.lognormal(0, 0.05, 9)).relative_to(
            Estimate.of_timings(rng.lognormal(0, 0.05, 9))
        )
        for _ in range(1000)
    ]
    assert 0.94 < np.mean([ratio.interval[0] < 1.05 < ratio.interval[1] for ratio in ratios]) < 0.995
    assert np.mean([gap(ratio, Estimate(1.07)).interval()[0] > 0 for ratio in ratios]) < 0.02
    assert np.mean([ratio.value > 1.07 for ratio in ratios]) > 0.2


def test_figures_of_the_same_models_are_paired_by_seed():
    """With so many images, only the seeds' spread is left, and the tests are scipy's."""
    counts = np.array([[30, 50, 70], [34, 55, 76]]) * 20_000
    rates = [[Rate.of(np.arange(2_000_000) < count) for count in row] for row in counts]
    lower = Estimate.of_rates(rates[0], "abc")
    paired, apart = (gap(Estimate.of_rates(rates[1], models), lower) for models in ("abc", "xyz"))
    assert paired.p_value == pytest.approx(stats.ttest_rel(*counts).pvalue, rel=0.02)
    assert apart.p_value == pytest.approx(stats.ttest_ind(*counts, equal_var=False).pvalue, rel=0.02)

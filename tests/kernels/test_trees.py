import numpy as np
import pyarrow as pa
import pytest
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

from spark_imbal.kernels.blocks import LocalBlocks, take
from spark_imbal.kernels.features.encoding import Encoder
from spark_imbal.kernels.random.hashing import mix
from spark_imbal.kernels.trees.bins import Bins
from spark_imbal.kernels.trees.boosting import Booster, fit_adacost
from spark_imbal.kernels.trees.cost_tree import fit_cost_tree
from spark_imbal.kernels.trees.growth import Grower
from spark_imbal.kernels.trees.learners import Learner
from spark_imbal.kernels.trees.margins import load_booster
from spark_imbal.kernels.trees.tree import LEAF
from spark_imbal.kernels.weights import Census


def prepared(x, y, miss=1.0, depth=1, categories=(), **options):
    x, y = np.array(x, dtype=np.float32).reshape(len(y), -1), np.array(y)
    bins, classes = Bins.fit(x, dict.fromkeys(categories, ()), 255), y.max() + 1
    costs = (1 - np.eye(classes))[y] * np.where(y == 1, miss, 1)[:, None]
    block = {"bins": bins.of(x), "label": y, "weight": np.ones(len(y)), "costs": costs}
    blocks = LocalBlocks(take(block, np.arange(start, len(y), 2)) for start in range(2))
    return blocks, Grower(bins, classes, depth, **options)


def tree_of(x, y, weighs=True, decides=True, prunes=False, **options):
    return fit_cost_tree(*prepared(x, y, **options), len(y), weighs, decides, prunes).tree


@pytest.mark.parametrize(
    ("seed", "classes", "miss", "least"), [(0, 2, 1, 1), (1, 3, 1, 1), (2, 2, 7, 1), (3, 2, 1, 150)]
)
def test_splits_equal_scikit_learns(seed, classes, miss, least):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 12, (3000, 4)) ** 2.0
    y = np.digitize(x[:, 0] + x[:, 1] * (x[:, 2] > 40) + rng.normal(0, 40, 3000), [90, 150][: classes - 1])
    tree = tree_of(x, y, miss=miss, depth=3, least_rows=least)
    oracle = DecisionTreeClassifier(max_depth=3, min_samples_leaf=least).fit(x, y, np.where(y == 1, miss, 1))
    splits = [
        sorted(zip(each.feature[each.feature >= 0], each.threshold[each.feature >= 0])) for each in (tree, oracle.tree_)
    ]
    assert splits[0] == splits[1]
    assert (tree.decision[tree.leaves(x)] == oracle.predict(x)).all()


def test_costs_change_the_split_and_the_decision():
    # At x = 0, 1, 2 there are 20, 10 and 1 negatives, and 0, 2 and 4 positives.
    x, y = np.repeat([0, 1, 2, 1, 2], [20, 10, 1, 2, 4]), np.repeat([0, 1], [31, 6])
    # With a miss at 10, cutting at 0.5 costs 0 + 11 and cutting at 1.5 costs 20 + 1. With equal costs, 6 and 3.
    assert tree_of(x, y, miss=10, by_cost=True).threshold[0] == 0.5
    assert tree_of(x, y, miss=1, by_cost=True).threshold[0] == 1.5
    assert tree_of(x, y, miss=10, weighs=False).threshold[0] == 1.5
    assert tree_of(x, y, miss=10).decision.tolist() == [1, 0, 1]
    assert tree_of(x, y, miss=10, decides=False).decision.tolist() == [0, 0, 0]


@pytest.mark.parametrize(("right", "kept"), [((2, 3), False), ((1, 4), True)])
def test_pruning_compares_smoothed_costs(right, kept):
    # A miss costs 0.7. The left leaf, of 9 negatives and a positive, costs (0.7 + 0.7) * 10/12 = 1.17. With 2 and 3 on
    # the right, that leaf costs (2 + 1) * 5/7 = 2.14, and one leaf (2.8 + 0.7) * 15/17 = 3.09.
    # With 1 and 4 on the right, those are 1.43 and 3.71.
    x, y = np.repeat([0, 0, 1, 1], [9, 1, *right]), np.repeat([0, 1, 0, 1], [9, 1, *right])
    assert tree_of(x, y, miss=0.7).decision.tolist() == [0, 0, 1]
    assert (tree_of(x, y, miss=0.7, prunes=True).feature[0] != LEAF) == kept


def test_categories_are_grouped_and_missing_values_take_the_better_side():
    x = np.tile([0, 1, 2, 3, np.nan], 4)
    for categories, y in [([0], [1, 0, 1, 0, 1]), ([], [1, 1, 0, 0, 1]), ([], [0, 0, 0, 0, 1])]:
        tree = tree_of(x, np.tile(y, 4), categories=categories)
        assert tree.decision[tree.leaves(x[:5, None])].tolist() == y


ROWS, LABELS = [1, 2, 3, 4, 5], [1, 1, 0, 0, 1]


def test_two_rounds_of_adaboost_by_hand():
    # Round 1 cuts at 2.5 and misses row 5: the error is 1/5. Row 5 then weighs 1/2 and the rest 1/8 each, and the
    # best stump gets rows 3 and 4, or 1 and 2, wrong: the error is 1/4.
    blocks, grower = prepared(ROWS, LABELS)
    assert Booster(grower, 2, 5).fit(blocks).alphas == pytest.approx([np.log(4) / 2, np.log(3) / 2])


def test_two_rounds_of_adacost_by_hand():
    # Costs scale to 1, 1, 0.8, 0.8, 1. Round 1 misses row 5, so alpha = ln(3.6) / 2. Beta is 0 on rows 1 and 2, 0.1 on
    # rows 3 and 4, and 1 on row 5. The second stump predicts positive everywhere, and is wrong on rows 3 and 4.
    first = np.log(3.6) / 2
    wrong, right = 2 * 0.8 * np.exp(-0.1 * first), 2 + np.exp(first)
    blocks, grower = prepared(ROWS, LABELS, miss=1.25)
    assert fit_adacost(Booster(grower, 2, 5), blocks).alphas == pytest.approx([first, np.log(right / wrong) / 2])


def test_the_papers_alpha_by_hand():
    # r = (2 * 0.8 * 0.1 - 1) / 4.6.
    blocks, grower = prepared(ROWS, LABELS, miss=1.25)
    found = fit_adacost(Booster(grower, 2, 5, papers_alpha=True), blocks)
    assert found.lastAlpha == pytest.approx(np.arctanh(-0.84 / 4.6)) and not found.trees


def test_samme_equals_scikit_learns():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 20, (2000, 3)).astype(np.float32)
    y = np.digitize(x[:, 0] + x[:, 1] + rng.normal(0, 4, 2000), [15, 25])
    blocks, grower = prepared(x, y, depth=2)
    member = Booster(grower, 8, 2000).fit(blocks)
    oracle = AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), n_estimators=8).fit(x, y)
    assert member.alphas == pytest.approx(oracle.estimator_weights_ / 2)
    assert (member.scorer(3)(x).argmax(axis=1) == oracle.predict(x)).all()


@pytest.mark.parametrize("learner", ["gbt", "adaboost", "tree", LogisticRegression(), "histograms"], ids=str)
@pytest.mark.parametrize("useful", [True, False])
def test_columns_that_say_nothing_change_nothing(learner, useful):
    labels = np.arange(60) % 2
    idle = [[0.0] * 60, [7.5] * 60, [None] * 60, [3.0] + [None] * 59, [np.inf] * 60, [1e300] * 60]
    columns = [pa.array(values, pa.float64()) for values in [labels * useful * 1.0, *idle]]
    columns += [pa.array(["a"] * 60), pa.array([None] * 60, pa.string())]
    encoder = Encoder(list("abcdefghi"), 9, vocabularies={7: ["a"], 8: []}).in_units_of(columns)
    if not isinstance(learner, str):
        encoder = encoder.with_fills(encoder.matrix(columns))
    x = encoder.matrix(columns)
    if learner == "histograms":
        blocks, grower = prepared(x, labels, categories=[7, 8])
        member = Booster(grower, 2, 60).fit(blocks)
    else:
        subset = {"x": x, "label": labels, "weight": np.ones(60), "key": np.arange(60)}
        member = Learner(learner, {}, 2, [7, 8], False).fit(subset, 0)
    scores = member.scorer(2)(x)[:, 1]
    assert scores[1:] == pytest.approx(labels[1:] if useful else 0.5, abs=0.15)


def overlapping(negatives, positives, seed):
    """The best ROC area that these classes allow is 0.92."""
    labels = np.repeat([0, 1], [negatives, positives])
    return (np.random.default_rng(seed).normal(size=(len(labels), 1)) + 2 * labels[:, None]).astype(np.float32), labels


@pytest.mark.parametrize("learner", ["gbt", "adaboost", "cost tree"])
def test_a_class_that_weighs_a_millionth_of_the_other_is_still_ranked(learner):
    x, labels = overlapping(300, 300, 0)
    weights = np.where(labels, 2e-6, 2.0)
    if learner == "cost tree":
        bins = Bins.fit(x, [], 255)
        costs = np.array([[0, 1], [1e6, 0]])[labels]
        blocks = LocalBlocks([{"bins": bins.of(x), "label": labels, "weight": weights, "costs": costs}])
        rows, totals = np.bincount(labels), np.bincount(labels, weights)
        of_a_row = Census(rows, totals, rows, totals, weights.min()).weights_of_a_row
        member = fit_cost_tree(blocks, Grower(bins, 2, 3), 600, True, True, True, of_a_row)
    else:
        subset = {"x": x, "label": labels, "weight": weights, "key": mix(np.arange(600), 0)}
        member = Learner(learner, {}, 2, [], True).fit(subset, 0)
    x, labels = overlapping(1000, 1000, 1)
    assert roc_auc_score(labels, member.scorer(2)(x)[:, 1]) > 0.8


def test_the_bins_of_a_large_sample_grow_finer_toward_its_ends():
    values = np.random.default_rng(0).lognormal(size=(100_000, 1))
    rows_in_bins = np.bincount(Bins.fit(values, [], 255).of(values)[:, 0])
    assert len(rows_in_bins) <= 255 and rows_in_bins[0] == rows_in_bins[-1] == 5 and rows_in_bins.max() < 500


def test_a_booster_splits_at_no_rows_own_value():
    x, labels = overlapping(300, 300, 0)
    member = Learner("gbt", {}, 2, [], False).fit({"x": x, "label": labels, "weight": np.ones(600), "key": x[:, 0]}, 0)
    thresholds = load_booster(member.model).trees_to_dataframe()["Split"].dropna().to_numpy(np.float32)
    assert len(set(thresholds)) > 20 and not np.isin(thresholds, x).any()


@pytest.mark.parametrize(
    ("rows", "given", "is_weighted", "trees"),
    [
        ([1000, 1000], {"max_depth": 2}, False, 25),
        ([999, 999], {}, False, 50),
        ([2000, 1000], {}, False, 50),
        ([1000, 1000], {}, True, 50),
        ([1000, 1000], {"eta": 0.1}, False, 50),
    ],
)
def test_large_even_subsets_take_half_the_trees_and_rank_as_well(rows, given, is_weighted, trees):
    x, labels = overlapping(*rows, 0)
    subset = {"x": x, "label": labels, "weight": np.ones(len(x)), "key": mix(np.arange(len(x)), 0)}
    member = Learner("gbt", given, 2, [], is_weighted).lengthen_steps(np.array(rows)).fit(subset, 0)
    assert len(load_booster(member.model).get_dump()) == trees
    x, labels = overlapping(3000, 3000, 1)
    assert roc_auc_score(labels, member.scorer(2)(x)[:, 1]) > 0.9


@pytest.mark.parametrize(("classes", "given", "trees"), [(10, {}, 500), (50, {}, 500), (50, {"n_estimators": 12}, 600)])
def test_many_classes_share_a_members_trees(classes, given, trees):
    labels = np.arange(200) % classes
    subset = {"x": np.float32(labels[:, None]), "label": labels, "weight": np.ones(200), "key": np.arange(200)}
    member = Learner("gbt", given, classes, [], False).fit(subset, 0)
    assert len(load_booster(member.model).get_dump()) == trees
    assert (member.scorer(classes)(subset["x"]).argmax(axis=1) == labels).mean() > 0.9

import logging
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from imblearn import over_sampling, under_sampling
from sklearn.neighbors import NearestNeighbors
from tables import blobs, children, names, public_set, resample, values
from tiny import at_real_limits

import spark_imbal as si
from spark_imbal.core.limits import LIMITS
from spark_imbal.neighbours.search import Search

EXACT = {"knn": "exact", "standardization": False, "idCol": "id"}


@pytest.fixture(scope="module")
def wdbc():
    """Ten of its thirty features, because Spark's planning takes a time that grows with the columns."""
    table, features = public_set("wdbc")
    features = features[:10]
    table = table[[*features, "id", "label"]]
    return table, table[features].to_numpy(), table.label.to_numpy(), features


def parents(sampler, table):
    return Counter(children(sampler, table).parent)


def parents_in_spark(sampler, df):
    return Counter(values(sampler.setOriginCol("origin").transform(df).where("origin is not null"), "origin.parent"))


def kept_by(oracle, points, labels):
    oracle.fit_resample(points, labels)
    return sorted(oracle.sample_indices_)


SELECTORS = [
    (si.TomekLinks, {}, under_sampling.TomekLinks()),
    (si.EditedNearestNeighbours, {}, under_sampling.EditedNearestNeighbours()),
    *[(si.NearMiss, {"variant": variant}, under_sampling.NearMiss(version=variant)) for variant in (1, 2, 3)],
    (si.EditedNearestNeighbours, {"vote": "majority"}, under_sampling.EditedNearestNeighbours(kind_sel="mode")),
    (si.RepeatedEditedNearestNeighbours, {}, under_sampling.RepeatedEditedNearestNeighbours()),
    (si.AllKNN, {}, under_sampling.AllKNN()),
    (si.NeighbourhoodCleaningRule, {}, under_sampling.NeighbourhoodCleaningRule()),
]


@pytest.mark.filterwarnings("ignore:.*(below its target|number of the samples)")
@pytest.mark.parametrize(("sampler", "settings", "oracle"), SELECTORS)
def test_rows_kept_equal_imbalanced_learns(sampler, settings, oracle):
    table = blobs((200, 30, 90))
    kept = resample(sampler(inputCols=names(), **EXACT, **settings), table).id
    assert sorted(kept) == kept_by(oracle, table[names()], table.label)


@pytest.mark.filterwarnings("ignore:.*(below its target|number of the samples)")
@pytest.mark.parametrize(("sampler", "settings", "oracle"), [SELECTORS[0], SELECTORS[4]])
def test_row_stats_too_many_for_the_driver_give_the_same_rows(spark, wdbc, sampler, settings, oracle):
    table, points, labels, features = wdbc
    with LIMITS.changed(driver_rows=10):
        kept = values(sampler(inputCols=features, **EXACT, **settings).transform(spark.createDataFrame(table)))
    assert sorted(kept) == kept_by(oracle, points, labels)


def test_near_miss_3_warns_of_a_short_shortlist():
    with pytest.warns(UserWarning, match="below its target"):
        resample(si.NearMiss(inputCols=names(), variant=3, m=1), blobs())


def test_danger_set_equals_imbalanced_learns(wdbc):
    table, points, labels, features = wdbc
    oracle = over_sampling.BorderlineSMOTE(random_state=0)
    oracle.fit_resample(points, labels)
    found = parents(si.BorderlineSMOTE(inputCols=features, **EXACT), table)
    assert sorted(found) == list(oracle.in_danger_indices[1])
    assert found.total() == 357 - 212 and max(found.values()) - min(found.values()) <= 1


@at_real_limits
def test_few_queries_meet_the_table_where_it_lies_and_find_the_same_danger_set(monkeypatch):
    table, oracle = blobs((900, 60, 90)), over_sampling.BorderlineSMOTE(random_state=0)
    oracle.fit_resample(table[names()], table.label)
    shuffles, run = [], Search.run
    monkeypatch.setattr(Search, "run", lambda *arguments: shuffles.append(arguments) or run(*arguments))
    found = parents(si.BorderlineSMOTE(inputCols=names(), **EXACT), table)
    assert sorted(found) == [*oracle.in_danger_indices[1], *oracle.in_danger_indices[2]]
    assert len(shuffles) == 1  # The minority's, to make the new rows.


@at_real_limits
def test_few_queries_visit_enough_cells_whatever_the_partitions(spark):
    table, oracle = blobs((3000, 300), features=5), over_sampling.BorderlineSMOTE(random_state=0)
    oracle.fit_resample(table[names(5)], table.label)
    sampler = si.BorderlineSMOTE(inputCols=names(5), **EXACT | {"knn": "approximate"}, cellSize=50)
    found, exact = parents(sampler, table), set(oracle.in_danger_indices[1])
    assert len(found.keys() & exact) / len(found.keys() | exact) > 0.9
    assert parents_in_spark(sampler, spark.createDataFrame(table).repartition(3)) == found


def test_half_the_neighbours_is_danger_and_all_is_noise(caplog):
    # Each probe has six rows around it, of which 2, 3, 5 and 6 are majority. A far island keeps its friends safe.
    data = [(1000.0 * probe, 1) for probe in range(4)]
    for probe, rivals in enumerate([2, 3, 5, 6]):
        data += [(1000.0 * probe - 1 - row / 100, 0) for row in range(rivals)]
        data += [(1000.0 * probe + 2 + row / 100, 1) for row in range(7)]
    data += [(9000.0 + row, 0) for row in range(60)]
    table = pd.DataFrame(data, columns=["x", "label"]).reset_index(names="id")
    with caplog.at_level(logging.INFO, "spark_imbal"):
        assert set(parents(si.BorderlineSMOTE(inputCols=["x"], m=6, **EXACT), table)) == {1, 2}
    assert "29 minority rows are safe, 2 are in DANGER and 1 are noise" in caplog.text


def test_variant_2_goes_up_to_half_way_toward_the_nearest_rival():
    table = blobs((200, 40))
    sampler = si.BorderlineSMOTE(inputCols=names(), variant=2, counts={1: 6040}, **EXACT)
    made = children(sampler, table)
    toward_rival = made[made.neighbor < 200]
    nearest = NearestNeighbors().fit(table[names()][:200]).kneighbors(table[names()], 1, return_distance=False)[:, 0]
    assert list(toward_rival.neighbor) == list(nearest[toward_rival.parent]) and (made.label == 1).all()
    start, end = table.x0.to_numpy()[toward_rival.parent], table.x0.to_numpy()[toward_rival.neighbor]
    steps = (toward_rival.x0 - start) / (end - start)
    assert steps.between(0, 0.5).all() and steps.mean() == pytest.approx(0.25, abs=0.02)
    assert len(toward_rival) == pytest.approx(1000, abs=100)


def test_adasyn_shares_are_within_one_row_of_the_papers(wdbc):
    table, points, labels, features = wdbc
    rivals = (labels[NearestNeighbors(n_neighbors=5).fit(points).kneighbors(return_distance=False)] == 0).sum(axis=1)
    exact = rivals * labels / (rivals @ labels) * 1000
    found = parents(si.ADASYN(inputCols=features, counts={1: 1212}, **EXACT), table)
    shares = np.array([found[index] for index in range(len(labels))])
    assert shares.sum() == 1000 and np.abs(shares - exact).max() < 1
    # imbalanced-learn rounds each of these shares, so its total is not exact.
    assert (
        len(over_sampling.ADASYN(sampling_strategy={1: 1212}).fit_resample(points, labels)[1])
        == 569 + np.rint(exact).sum()
    )


@pytest.mark.parametrize("sampler", [si.BorderlineSMOTE, si.ADASYN])
def test_no_border_is_an_error(sampler):
    ids = np.arange(120)
    table = pd.DataFrame({"x": np.where(ids < 100, ids, ids + 900.0), "label": ids >= 100})
    with pytest.raises(si.ImbalError, match="near the border.*Use SMOTE"):
        resample(sampler(inputCols=["x"]), table)


def test_a_stratum_without_a_border_hands_on_its_share():
    table = blobs((200, 40)).assign(region=lambda table: table.id % 2)
    table.loc[(table.label == 1) & (table.region == 0), "x0"] += 100
    sample = resample(si.ADASYN(inputCols=names(), strataCols=["region"], standardization=False), table)
    assert Counter(sample.region[sample.label == 1]) == {0: 20, 1: 180}


@pytest.mark.parametrize(
    ("sampler", "oracle"),
    [(si.SMOTEENN, under_sampling.EditedNearestNeighbours), (si.SMOTETomek, under_sampling.TomekLinks)],
)
def test_combinations_clean_every_class_of_smotes_output(sampler, oracle):
    grown = resample(si.SMOTE(inputCols=names(), **EXACT), blobs())
    expected = grown.x0[kept_by(oracle(sampling_strategy="all"), grown[names()], grown.label)]
    assert len(expected) < 400
    assert sorted(resample(sampler(inputCols=names(), **EXACT), blobs()).x0) == sorted(expected)


@pytest.mark.parametrize(("sampler", "settings", "oracle"), [SELECTORS[1], SELECTORS[3], SELECTORS[7]])
def test_an_approximate_search_removes_nearly_the_same_rows(sampler, settings, oracle):
    table = blobs((3000, 1000))
    approximate = sampler(inputCols=names(), **EXACT | {"knn": "approximate"}, cellSize=300, **settings)
    ours = set(table.id) - set(resample(approximate, table).id)
    exact = set(table.id) - set(kept_by(oracle, table[names()], table.label))
    assert len(ours & exact) / len(ours | exact) > 0.9

"""The samplers that cluster, condense or fit a model, where the oracle is a property or a part of imbalanced-learn."""

import datetime
from collections import Counter
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from imblearn import over_sampling
from pyspark.ml.linalg import Vectors
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import SVC
from tables import blobs, children, names, resample, rows

import spark_imbal as si
from spark_imbal.core.limits import LIMITS
from spark_imbal.engine.holding import hold, to_frame
from spark_imbal.workflow.recipes import Recipe, Task

PLAIN = {"inputCols": names(), "standardization": False, "idCol": "id"}
EXACT = PLAIN | {"knn": "exact"}


@pytest.mark.parametrize(("search", "right"), [(EXACT, 1), (PLAIN | {"knn": "approximate", "cellSize": 200}, 0.99)])
def test_condensed_rows_classify_the_dropped_ones(search, right):
    table = blobs((900, 80, 400), shift=3)
    kept = table.id.isin(resample(si.CondensedNearestNeighbour(**search), table).id)
    x, y = table[names()].to_numpy(), table.label.to_numpy()
    assert kept[y == 1].all() and kept.mean() < 0.4
    assert (y[kept][cdist(x[~kept], x[kept]).argmin(axis=1)] == y[~kept]).mean() >= right


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_centroids_are_the_means_of_far_clusters_or_their_most_central_rows(voting):
    table = blobs((200, 4))
    table["x0"] += 100 * (table.id % 4)
    table.loc[5, "x1"] = np.nan
    with LIMITS.changed(rows_for_centre=100):
        sample = resample(si.ClusterCentroids(**EXACT, voting=voting), table)
    found, clusters = sample[sample.label == 0].sort_values("x0"), table[table.label == 0].groupby(table.id % 4)
    assert sorted(sample.id[sample.label == 1]) == [200, 201, 202, 203]
    if voting == "soft":
        assert found[names()].to_numpy() == pytest.approx(clusters[names()].mean().to_numpy()) and found.id.isna().all()
    else:
        gaps = [np.square(rows[names()] - rows[names()].mean()).sum(axis=1, skipna=False) for _, rows in clusters]
        assert list(found.id) == [gap.idxmin() for gap in gaps]


def test_centroids_from_thinned_cells_are_exact_in_number_and_nearer_than_a_draw(spark):
    table = blobs((4000, 100)).assign(region=lambda table: table.id % 2)
    df, x = spark.createDataFrame(table), table[names()][:4000]
    with LIMITS.changed(sample_rows=500, rows_for_centre=20):
        sampler = si.ClusterCentroids(**PLAIN, knn="approximate", cellSize=300, strataCols=["region"])
        centres = sampler.transform(df).where("label = 0").toPandas()
    assert Counter(centres.region) == {0: 50, 1: 50}
    ours, drawn = (np.square(cdist(x, rows[names()]).min(axis=1)).mean() for rows in (centres, x[:100]))
    assert ours < 0.9 * drawn


def test_hardness_keeps_the_rows_far_from_the_rare_class_and_sees_no_label_in_gaps():
    table = blobs((900, 300), shift=2.5)
    table.loc[table.id % 2 == 0, "x1"] = np.nan
    sampler = si.InstanceHardnessThreshold(inputCols=names())
    kept = table[table.id.isin(resample(sampler, table).id)]
    common = kept[kept.label == 0]
    assert Counter(kept.label) == {0: 300, 1: 300} and common.x0.quantile(0.95) < 0.8 < table.x0[:900].quantile(0.85)
    assert 0.3 < common.x1.isna().mean() < 0.7


def test_k_means_smote_stays_inside_the_clusters_where_the_class_is_common():
    table = blobs((300, 45), shift=0)
    island = np.where(table.label == 1, table.id % 3, 0)  # Island 0 holds the majority, and island 2 is the wider.
    table[names()] *= np.where(island == 2, 3, 1)[:, None]
    table["x0"] += 200 * island
    made = children(si.KMeansSMOTE(**EXACT, numClusters=3, k=14, densityExponent=1), table)
    assert list(island[made.parent]) == list(island[made.neighbor]) and len(made) == 255
    oracle = over_sampling.KMeansSMOTE(kmeans_estimator=3, density_exponent=1, random_state=0)
    theirs = oracle.fit_resample(table[names()], table.label)[0].x0[345:]
    for place in (1, 2):  # Each parent's share is within one row of its cluster's mean.
        share = theirs.between(200 * place - 50, 200 * place + 50).sum() / 15
        assert (made.parent[island[made.parent] == place].value_counts() - share).abs().max() < 1


def test_k_means_smotes_neighbours_do_not_cross_into_a_touching_cluster():
    ids = np.arange(240)
    table = pd.DataFrame({"id": ids, "x0": np.where(ids < 200, 500.0, ids - 200), "label": ids >= 200})
    made = children(si.KMeansSMOTE(inputCols=["x0"], idCol="id", numClusters=3, k=10), table)
    crossed = [cut for cut in range(205, 236) if ((made.parent < cut) != (made.neighbor < cut)).any()]
    assert len(crossed) == 30
    with pytest.raises(si.ImbalError, match="No cluster has both 31 rows of class True.*Lower balanceThreshold or k"):
        resample(si.KMeansSMOTE(inputCols=["x0"], numClusters=3, k=30), table)


def test_svm_smotes_parents_are_support_vectors_and_the_safe_ones_move_outward():
    table = blobs((300, 70), shift=2)
    x, y = table[names()].to_numpy(), table.label.to_numpy()
    with LIMITS.changed(sample_rows=1000, svm_rows=1000):
        made = children(si.SVMSMOTE(**EXACT), table)
    rivals = (y[NearestNeighbors(n_neighbors=10).fit(x).kneighbors(return_distance=False)] == 0).sum(axis=1)
    assert set(made.parent) == {row for row in SVC().fit(x, y).support_ if y[row] == 1 and rivals[row] < 10}
    steps = (made.x0 - x[made.parent, 0]) / (x[made.neighbor, 0] - x[made.parent, 0])
    safe = rivals[made.parent] < 5
    assert 0 < safe.mean() < 1 and steps[safe].between(-0.5, 0).all() and steps[~safe].between(0, 1).all()


def test_shrinkage_adds_imbalanced_learns_noise():
    table = blobs((4000, 50)).assign(x1=lambda table: table.x1 * 30, word="a")
    sampler = si.RandomOverSampler(inputCols=[*names(), "word"], idCol="id", shrinkage=2)
    made = children(sampler, table)
    oracle = over_sampling.RandomOverSampler(shrinkage=2, random_state=0)
    theirs = oracle.fit_resample(table[names()], table.label)[0].to_numpy()[4050:]
    noise = made[names()].to_numpy() - table[names()].to_numpy()[made.parent]
    their_noise = theirs - table[names()].to_numpy()[oracle.sample_indices_[4050:]]
    assert len(made) == 3950 and set(made.word) == {"a"} and made.id.isna().all()
    assert noise.std(axis=0) == pytest.approx(their_noise.std(axis=0), rel=0.05)
    assert np.abs(np.corrcoef(noise.T) - np.eye(3)).max() < 0.06 and len(set(made.x0)) == 3950


def test_smoothed_copies_are_the_same_however_they_are_cut_into_runs(spark):
    table = blobs((60, 4))
    sampler = si.RandomOverSampler(inputCols=names(), idCol="id", shrinkage=1)
    whole = resample(sampler, table).x0
    with LIMITS.changed(copies_at_once=3):
        held = resample(sampler, table).x0
        in_spark = sampler.transform(spark.createDataFrame(table)).toPandas().x0
    assert whole.nunique() == 120
    assert sorted(held) == sorted(in_spark) == sorted(whole)


def test_a_random_over_sampler_gets_features_only_with_shrinkage():
    task, chosen = Task("label", names()), {"inputCols": ["x0"]}
    for settings, expected in [(chosen, [None, ["x0"]]), ({"shrinkage": 1}, [names(), names()])]:
        stages = Recipe(sampler="random-over", set=settings).make_pipeline(task).getStages()
        assert [stage.getInputCols() for stage in stages] == expected
    with pytest.warns(UserWarning, match="inputCols has no effect"):
        resample(si.RandomOverSampler(inputCols=["x0"]), blobs())


@pytest.mark.parametrize("kind", ["typed", "dense", "sparse", pytest.param("array", marks=pytest.mark.slow)])
def test_every_kind_of_feature(small_table, kind):
    table, day = blobs((90, 30, 40), shift=2.5), datetime.datetime(2024, 1, 1)
    packed = {
        "typed": lambda x: (Decimal(f"{x[0]:.2f}"), day + datetime.timedelta(x[1]), int(9 * x[2]), bool(x[0] > 0)),
        "array": lambda x: (x,),
        "dense": lambda x: (Vectors.dense(x),),
        "sparse": lambda x: (Vectors.sparse(2000, [3, 50, 1999], x),),
    }[kind]
    data = [(*packed(x), y) for x, y in zip(table[names()].to_numpy().tolist(), table.label.tolist())]
    columns = ["a", "b", "c", "d"] if kind == "typed" else ["features"]
    df = small_table(
        data, "a decimal(5,2), b timestamp, c byte, d boolean, label int" if kind == "typed" else [*columns, "label"]
    )
    own = {"inputCols": columns} if kind == "typed" else {}
    smoothed = si.RandomOverSampler(**own, shrinkage=1)
    samplers = [si.ClusterCentroids(**own), si.SVMSMOTE(**own)]
    if kind == "sparse":
        with pytest.raises(si.ImbalError, match="shrinkage would fill every slot"):
            smoothed.transform(df)
        samplers += [si.KMeansSMOTE(), si.InstanceHardnessThreshold()]
        assert si.evaluate(si.SMOTEBoostClassifier(numEstimators=2).fit(df).transform(df)).metrics["accuracy"] > 0.8
    else:
        samplers.append(smoothed)
    with LIMITS.changed(held_rows=1000):
        held = hold(df, len(data))
    for sampler in samplers:
        sample = sampler.transform(df)
        found = sample.collect()
        assert sorted(map(repr, found)) == rows(to_frame(sampler.transform(held)))
        assert sample.dtypes == df.dtypes
        assert Counter(row.label for row in found) == dict.fromkeys(range(3), 90 if sampler._grows else 30)


def test_smote_boost_finds_more_of_the_rare_class_than_ada_boost(small_table):
    train, test = (small_table(blobs((1500, 40), shift=2, seed=seed)) for seed in (0, 1))

    def found(kind):
        scored = kind(inputCols=names(), numEstimators=3).fit(train).transform(test).where("label = 1")
        return scored.select("prediction", "score").toPandas()

    ours = found(si.SMOTEBoostClassifier)
    assert ours.prediction.mean() > found(si.AdaBoostClassifier).prediction.mean() + 0.15
    with pytest.raises(si.ImbalError, match="Class 1 has 40 rows, but SMOTEBoostClassifier with k=40 needs 41"):
        si.SMOTEBoostClassifier(inputCols=names(), k=40).fit(train)

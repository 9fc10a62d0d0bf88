import json
import sys

import numpy as np
import pytest
from own_samplers import CrowdedSMOTE, Outvoted
from pyspark import ml
from sklearn.linear_model import LogisticRegression
from tables import blobs, names, rows

import spark_imbal as si


@pytest.fixture(scope="module")
def trained(spark):
    df = spark.createDataFrame(blobs())
    return df, si.EasyEnsembleClassifier(inputCols=names(), numEstimators=1, learner=LogisticRegression()).fit(df)


def rewrite(folder, change):
    (part,) = folder.glob("part-*")
    part.write_bytes(change(part.read_bytes()))
    for checksum in folder.glob(".*.crc"):
        checksum.unlink()


def test_a_pickle_is_opened_only_when_trusted(trained, tmp_path):
    df, model = trained
    model.save(str(tmp_path / "model"))
    with pytest.raises(si.ImbalError, match="trusted=True"):
        si.EasyEnsembleClassifier.load(str(tmp_path / "model"))
    assert rows(si.EasyEnsembleClassifier.load(str(tmp_path / "model"), trusted=True).transform(df)) == rows(
        model.transform(df)
    )


def edited(**changes):
    return lambda text: json.dumps(json.loads(text) | changes).encode()


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("data", lambda data: data[:-20], "truncated or damaged"),
        ("metadata", lambda text: text[:50], "truncated or damaged"),
        ("metadata", edited(formatVersion=99), "version 99, which is newer.*Upgrade"),
        ("metadata", edited(**{"class": "json.JSONDecoder"}), "can import any code"),
        ("metadata", edited(**{"class": "spark_imbal.evaluate"}), "not a stage"),
    ],
)
def test_a_damaged_or_foreign_model_gets_a_clear_error(trained, tmp_path, part, change, message):
    trained[1].save(str(tmp_path / "model"))
    rewrite(tmp_path / "model" / part, change)
    with pytest.raises(si.ImbalError, match=message):
        si.EasyEnsembleClassifier.load(str(tmp_path / "model"))


def test_settings_come_back_as_they_were(spark, tmp_path):
    si.SMOTE(counts={0: np.int64(5)}, k=np.int32(2)).save(str(tmp_path / "smote"))
    loaded = si.SMOTE.load(str(tmp_path / "smote"))
    assert (loaded.getCounts(), loaded.getK()) == ({0: 5}, 2)
    with pytest.raises(si.ImbalError, match="holds a SMOTE, not a ADASYN"):
        si.ADASYN.load(str(tmp_path / "smote"))


class Stump(si.CostSensitiveTreeClassifier):
    def __init__(self, **settings):
        super().__init__(**settings)
        self._setDefault(maxDepth=1)


class FewSMOTE(si.SMOTE):
    pass


@pytest.mark.parametrize(
    "kind", [si.Pipeline, pytest.param(ml.Pipeline, marks=pytest.mark.slow)], ids=["ours", "sparks"]
)
def test_subclasses_load_as_themselves_in_a_pipeline(spark, tmp_path, kind):
    stages = [CrowdedSMOTE(power=2.5, k=2), Outvoted(), FewSMOTE(), Stump()]
    kind(stages=stages).save(str(tmp_path / "pipeline"))
    loaded = kind.load(str(tmp_path / "pipeline")).getStages()
    assert list(map(type, loaded)) == list(map(type, stages))
    assert (loaded[0].power, loaded[0].getK(), loaded[3].getMaxDepth()) == (2.5, 2, 1)


def test_the_model_of_a_subclass_opens_without_it(trained, tmp_path):
    model = Stump(inputCols=names()).fit(trained[0])
    model.save(str(tmp_path / "model"))
    (part,) = (tmp_path / "model" / "metadata").glob("part-*")
    assert "subclass" not in json.loads(part.read_text())
    assert rows(Stump.load(str(tmp_path / "model")).transform(trained[0])) == rows(model.transform(trained[0]))


def test_a_module_that_only_the_file_names_is_never_imported(spark, tmp_path, monkeypatch):
    (tmp_path / "elsewhere.py").write_text("import spark_imbal as si\nclass Outvoted(si.Cleaner): pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    ml.Pipeline(stages=[Outvoted()]).save(str(tmp_path / "pipeline"))
    (stage,) = (tmp_path / "pipeline" / "stages").iterdir()
    rewrite(stage / "metadata", lambda text: text.replace(b"own_samplers", b"elsewhere"))
    for load in (ml.Pipeline.load, lambda _: si.Cleaner.load(str(stage), trusted=True)):
        with pytest.raises(si.ImbalError, match="module 'elsewhere'.*import or define Outvoted first"):
            load(str(tmp_path / "pipeline"))
    assert "elsewhere" not in sys.modules
    # As if it had been saved by running its file as a script.
    rewrite(stage / "metadata", lambda text: text.replace(b"elsewhere", b"__main__"))
    assert type(si.Cleaner.load(str(stage))) is Outvoted


def test_a_subclass_that_could_not_be_loaded_is_not_saved(spark, tmp_path):
    class Needy(si.SMOTE):
        def __init__(self, needed):
            super().__init__()

    with pytest.raises(si.ImbalError, match="Give every argument of its constructor a default"):
        Needy(1).save(str(tmp_path / "needy"))
    assert not (tmp_path / "needy").exists()

import json

import numpy as np
import pytest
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

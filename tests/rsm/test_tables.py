"""Files as people save them."""

import numpy as np
import pytest

import rsm
from rsm.runs.csv_files import MAX_BYTES

CLEAN = "rate,size,cost\n0.5,1200,3.25\n1.5,800,2.5\n2.5,1000,\n-3.5,1500,4.125\n"
RUNS = {"rate": [0.5, 1.5, 2.5, -3.5], "size": [1200, 800, 1000, 1500], "cost": [3.25, 2.5, np.nan, 4.125]}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def fit(tmp_path, content, **options):
    (tmp_path / "runs.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return rsm.fit(tmp_path / "runs.csv", "cost", **options)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, {}),
        (EUROPEAN, {}),
        (EUROPEAN.replace("1200", "1.200"), {}),
        (CLEAN.replace("1200", '"1,200"'), {}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace(",", " , "), {}),
        (CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), {}),
        (CLEAN.replace("\n", "\r"), {}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.replace("\n", "\n\n,,\n"), {}),
        (CLEAN.replace("\n", ",,\n"), {}),
        (CLEAN.replace("rate,size,cost", "RATE,Size,COST"), {"factors": ["rate", "size"]}),
        ("Cost\nTrial of May, second try\n\n" + CLEAN, {}),
        ("cost,,\n" + CLEAN, {}),
        ("sep=;\n" + EUROPEAN, {}),
        (CLEAN.replace("1000,", "1000,0,FAILED").replace("cost", "cost,Status"), {"factors": ["rate", "size"]}),
        (CLEAN.replace("1000,", "1000,NA").replace("-", "−"), {}),
    ],
)
def test_variants_give_the_clean_files_runs(tmp_path, content, options):
    runs = fit(tmp_path, content, **options).runs
    np.testing.assert_array_equal([runs[name] for name in list(runs)[:3]], list(RUNS.values()))
    assert runs["status"].values.tolist() == ["ok", "ok", "failed", "ok"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN.encode("utf-16"), {}, "--encoding"),
        (CLEAN.replace("size", "größe").encode("cp1252"), {}, "--encoding"),
        ("", {}, "holds no table"),
        ("rate,cost\n", {}, "0 runs"),
        (CLEAN.replace("cost", "price"), {}, "--response one of 'rate', 'size', 'price'"),
        (CLEAN.replace("size", "rate"), {}, "2 columns are named"),
        (CLEAN.replace("800", ""), {}, "line 3, column 'size': no value"),
        (CLEAN.replace("2.5\n", "2.5 s\n"), {}, "line 3, column 'cost'"),
        (CLEAN + "Total,4500,9.9\n", {}, "line 6, column 'rate'"),
        ("Title\n" + CLEAN.replace("800", "8,00"), {}, "line 4"),
        ("rate;cost\n1,200;3\n2,500;4\n", {}, "--decimal"),
        (CLEAN.replace("size", "RNG seed"), {}, "'RNG seed' looks like.*--factors rate"),
        (CLEAN.replace("size", "RunOrder"), {}, "'RunOrder' looks like"),
        ("who,rate,cost\nann,1,2\nbo,2,3\n", {}, "'who' looks like a label"),
        ("k,rate,cost\n" + "".join(f"{i},{i % 3},{i}\n" for i in range(9)), {}, "'k' looks like a run number"),
        (CLEAN, {"log": ["rate"]}, "line 5, column 'rate': a log scale"),
        (CLEAN, {"integer": ["rate"]}, "line 2, column 'rate': integers"),
        ("rate,cost\n" + "".join(f"{i}.5,1\n" for i in range(100_001)), {}, "limit of 100,000"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_unclear_files_name_the_cause(tmp_path, content, options, message):
    with pytest.raises(rsm.InputError, match=message):
        fit(tmp_path, content, **options)


def test_a_file_past_the_limit_is_refused(tmp_path):
    with pytest.raises(rsm.InputError, match="limit of 50 MB"):
        fit(tmp_path, bytes(MAX_BYTES + 1))


@pytest.mark.parametrize(("decimal", "rate"), [(",", 1.2), (".", 1200)])
def test_the_decimal_mark_settles_an_ambiguous_file(tmp_path, decimal, rate):
    assert fit(tmp_path, "rate;cost\n1,200;3\n2,500;4\n", decimal=decimal).runs["rate"][0] == rate

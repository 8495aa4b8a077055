"""Files as people save them."""

import numpy as np
import pandas as pd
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
        (CLEAN.replace("cost", "price"), {}, "--response .* one of 'rate', 'size', 'price'"),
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
        ('rate,size,cost\n1.250,"12,50",3.125\n2.500,800,2.500\n', {}, "line 2, column 'size'.*decimal=','"),
        ('rate,size,cost\n1.250,"12,50",3.125\n2.500,"8,5",2.500\n', {}, "line 2, column 'size'"),
        ("rate;size;cost\n1,250;12.5;3,125\n2,500;800;2,500\n", {}, "line 2, column 'size'"),
        ("rate;size;cost\n1.250;12,5;3.125\n2.500;800;2.500\n1;2;3\n", {}, "line 2, column 'size'"),
        ("".join(f'"{line}"\n' for line in CLEAN.splitlines()), {}, "line 1: the whole line is wrapped in quotes"),
        ("rate,cost,status\n1,2,0\n2,3,1\n", {}, "--status 'status=0'"),
        ("rate,cost,status\n1,2,converged\n2,3,killed\n", {}, "status={'status': 'converged'}"),
        ("[run number],rate,cost\n2,1,2\n1,2,3\n", {}, r"'\[run number\]' looks like.*factors=\['rate'\]"),
        ("k,rate,cost\n" + "".join(f"{i * 4 % 9},{i % 3},{i}\n" for i in range(9)), {}, "'k' looks like a run number"),
        ("x1,rate,cost\n" + "".join(f"{i % 3 - 1},{10 ** (i % 3)},{i}\n" for i in range(9)), {}, "--factors rate"),
        ("a,kind,cost\n" + "".join(f"{i % 3},{'lmh'[i % 3]},{i}\n" for i in range(9)), {}, "two codings"),
        ("rate,tick,cost\n" + "".join(f"{i // 4},{i % 4},{i}\n" for i in range(12)), {}, "--step tick"),
        ("rate,time,cost\n" + "".join(f"{i // 4},{i % 4},{i}\n" for i in range(12)), {"factors": "rate"}, "--step"),
        ("rate,se,cost\n1,0.1,2\n2,,3\n", {"standard_error": "se"}, "line 3, column 'se'"),
        ("rate,seed,cost\n" + "".join(f"{i}.5,{i % 5},1\n" for i in range(3001)), {}, "share seeds among 3,001"),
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


def test_workbooks_and_parquet_give_the_same_runs(tmp_path):
    with pd.ExcelWriter(tmp_path / "runs.xlsx") as book:
        pd.DataFrame({"notes": ["cost"]}).to_excel(book, sheet_name="Read me", index=False)
        pd.DataFrame(RUNS).to_excel(book, sheet_name="Runs", index=False, startrow=2, startcol=1)
    pd.DataFrame(RUNS).to_parquet(tmp_path / "runs.parquet")
    for name in ("runs.xlsx", "runs.parquet"):
        runs = rsm.fit(tmp_path / name, "cost").runs
        np.testing.assert_array_equal([runs[column] for column in RUNS], list(RUNS.values()))
    with pytest.raises(rsm.InputError, match="row 7, column 'rate': a log scale"):
        rsm.fit(tmp_path / "runs.xlsx", "cost", log="rate")
    with pd.ExcelWriter(tmp_path / "runs.xlsx", mode="a") as book:
        pd.DataFrame(RUNS).to_excel(book, sheet_name="Again", index=False)
    with pytest.raises(rsm.InputError, match="'Runs' and 'Again'"):
        rsm.fit(tmp_path / "runs.xlsx", "cost")
    for name in ("text.xlsx", "text.parquet"):
        (tmp_path / name).write_text(CLEAN)
        with pytest.raises(rsm.InputError, match="cannot read"):
            rsm.fit(tmp_path / name, "cost")


@pytest.mark.parametrize(
    ("column", "good", "bad", "options"),
    [
        ("status", "ok", "FAILED (oom)", {}),
        ("Status", "Done.", "who knows", {}),
        ("status", "ok", "", {}),
        ("status", "", "killed", {}),
        ("state", "COMPLETE", "PRUNED", {}),
        ("trial_status", "TrialStatus.COMPLETED", "TrialStatus.EARLY_STOPPED", {}),
        ("exit_code", 0, 137, {}),
        ("converged", True, False, {"status": {"converged": True}}),
    ],
)
def test_only_a_status_that_is_known_to_be_good_counts(tmp_path, column, good, bad, options):
    table = pd.DataFrame({"a": [1.5, 2.5, 3.5, None], "cost": [1, 2, 0, 0], column: [good, good, bad, bad]})
    for source in (table, table.to_csv(index=False)):
        result = fit(tmp_path, source, **options) if isinstance(source, str) else rsm.fit(source, "cost", **options)
        assert result.runs["status"].values.tolist() == ["ok", "ok", "failed"] and result.space.names == ["a"]


def test_names_like_those_of_records_can_still_be_factors():
    table = {"state": ["NY", "CA"] * 4, "time": [1, 1, 2, 2] * 2, "cost": range(8)}
    assert rsm.fit(table, "cost").space.names == ["state", "time"]
    hypercube = {"a": [3, 1, 4, 2, 6, 5], "b": [2, 6, 5, 1, 3, 4], "cost": range(6), "time": [1, 2, 1, 2, 2, 1]}
    assert rsm.fit(hypercube, "cost").space.names == ["a", "b", "time"]


@pytest.mark.parametrize("labelled", [False, True])
def test_the_last_time_step_stands_for_its_run(labelled):
    rows = [(run, run // 2, step, 10 * run + step) for run in range(6) for step in range(3 + run % 2)]
    table = pd.DataFrame(rows, columns=["[run number]", "a", "[step]", "cost"])
    table = table.sample(frac=1, random_state=0) if labelled else table.drop(columns="[run number]")
    assert sorted(rsm.fit(table, "cost", factors="a", step="[step]").runs["cost"].values) == [2, 13, 22, 33, 42, 53]


def test_columns_that_add_to_one_are_a_mixture():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.dirichlet([1, 1, 1], 30).round(3), columns=["oil", "sea water", "in"])
    table["heat"] = rng.random(30)
    table["cost"] = (table.oil - 0.5) ** 2 + (table["sea water"] - 0.3) ** 2 + table.heat / 9
    result = rsm.fit(table, "cost", goal="minimize")
    assert result.space.where == ["oil + `sea water` + `in` == 1"]
    assert list(result.optimum.x.values())[:3] == pytest.approx([0.5, 0.3, 0.2], abs=0.1)


def test_runs_count_by_their_own_standard_errors(tmp_path):
    def simulate(a, seed):
        error = 0.01 if seed % 2 else 5
        return {"cost": (a - 0.3) ** 2 + np.random.default_rng(seed).normal(0, error), "se": error}

    study = rsm.Study(simulate, {"a": (0, 1)}, response="cost", standard_error="se", budget=40)
    result = study.run(tmp_path, workers=0, progress=False)
    table = result.runs.to_dataframe()[["a", "cost", "se"]]
    for found in (result, rsm.fit(table, "cost", standard_error="se", goal="minimize")):
        assert found.optimum.x["a"] == pytest.approx(0.3, abs=0.05)
        assert found.predict({"a": 0.5})["mean"] == pytest.approx(0.04, abs=0.02)


def test_a_spare_response_is_no_factor():
    table, rng = pd.DataFrame(rsm.orthogonal_lhs(17, 2).repeat(2, 0), columns=list("ab")), np.random.default_rng(0)
    table["y"], spare = rng.normal(size=34), table["a"] + table["b"] ** 2 + rng.normal(0, 0.05, 34)
    with pytest.raises(rsm.InputError, match=r"'cost' follows the other columns.*--factors a,b "):
        rsm.fit(table.assign(cost=spare), "y")
    assert rsm.fit(table.assign(c=rng.random(34)), "y").space.names == ["a", "b", "c"]

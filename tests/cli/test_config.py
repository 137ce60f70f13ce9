from pathlib import Path

import pytest
from nights import days


@pytest.fixture(autouse=True)
def _orders(run):
    days(0, 10).to_csv("orders.csv", index=False)


def test_a_config_stands_in_for_flags_which_override_it(run):
    Path("job.toml").write_text(
        """
        data = "orders.csv"
        output = "m.ncf"
        where = "user <> 'u1'"
        [train]
        model = "ials"
        no-validation = true
        settings = {factors = 4, epochs = 2}
        [update]
        forget-user = ["u2", "u3"]
        """
    )
    trained = run("train --config job.toml -s factors=8 --json").json
    assert (trained["model"], trained["users"], trained["validation"]) == ("ials", 299, None)
    assert (trained["settings"]["factors"], trained["settings"]["epochs"]) == (8, 2)
    assert run("update m.ncf --config job.toml --json").json["users"] == 297


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('modle = "ease"', "'modle'"),
        ("[update]\nforget = 1", "for update"),
        ("model = ease", "not valid TOML"),
        ("seed = [1, 2]", "seed takes one value"),
    ],
)
def test_a_wrong_config_is_refused(refused, text, cause):
    Path("job.toml").write_text(text)
    assert cause in refused("train orders.csv -o m.ncf --config job.toml")


@pytest.mark.parametrize(
    "flags", ["-s epochs=1 --seed 3", "-m neumf --preset paper -s epochs=1 -s layers=8,4 --no-validation"]
)
def test_as_config_makes_the_same_bytes_again(run, flags):
    run(f"train orders.csv -o m.ncf --min-user-count 3 {flags} --where", """item <> 'i"1' """)
    Path("again.toml").write_text(run("info m.ncf --as-config").out)
    run("train --config again.toml -o again.ncf")
    assert Path("again.ncf").read_bytes() == Path("m.ncf").read_bytes()

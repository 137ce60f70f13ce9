import pytest

from neuralcf.io.datasets.generated import demo_log


@pytest.fixture(scope="session")
def log():
    """4,000 timed rows of 100 users."""
    rows = demo_log()
    return rows[rows["user"].str.len() <= 3].reset_index(drop=True)


@pytest.fixture(scope="session")
def log_file(log, tmp_path_factory):
    path = tmp_path_factory.mktemp("training") / "log.csv"
    log.to_csv(path, index=False)
    return path

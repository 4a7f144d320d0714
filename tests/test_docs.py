import re

from drdv_fl import RewardPolicy
from drdv_fl.flags import Flag
from tests import cases

DOCS = cases.ROOT / "docs"


def test_the_python_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (DOCS / "python.md").read_text(), re.DOTALL)), names)
    assert set(cases.read_payouts("payouts")) == set(names["parties"]) and names["deviations"].shape == (400,)


def test_the_example_policy_loads(tmp_path):
    (tmp_path / "policy.toml").write_text(
        re.search(r"```toml\n(.*?)```", (DOCS / "policy.md").read_text(), re.DOTALL)[1]
    )
    assert RewardPolicy.load(tmp_path / "policy.toml").cap == 125000


def test_every_status_is_explained():
    text = (DOCS / "outputs.md").read_text()
    assert [flag for flag in Flag if f"`{flag}`" not in text] == []

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from drdv_fl import DataOOBStrategy, InputError, Ledger, Union, verify
from drdv_fl.flower.messages import read_reply
from drdv_fl.ledger.signed import sha256
from tests import cases
from tests.flower import federation
from tests.flower import test_bagged as bagged
from tests.flower.federation import PARTIES, POLICY, Wire, strategy, wrapped

MODEL = f"--model tests.cases:net --features {cases.FEATURES}"
FOREST = "tests.flower.test_bagged:FOREST"
ALLOCATE = "--roster roster.toml --policy policy.toml --period 2027"


@pytest.fixture
def sites(run):
    """Three members, each with a site file and its rows, and the node configs that name those files."""
    Path("policy.toml").write_text(POLICY.to_toml())
    for name in "abc":
        run(f"key {name} --out {name}.key --payee vendor-{name}")
        Path(f"{name}.toml").write_text(f'key = "{name}.key"\nroster = "roster.toml"\npolicy = "policy.toml"')
        np.savez(f"{name}.npz", X=PARTIES[name][0], y=PARTIES[name][1])
    assert "vendor-c" in run("roster build a.key.pub b.key.pub c.key.pub --key a.key --out roster.toml")
    return {name: {"drdv-site": str(Path(f"{name}.toml").absolute())} for name in "abc"}


def summarise(run, name, period=2027):
    return run(f"summarise {name}.toml --period {period} {MODEL} --data {name}.npz --out {name}-{period}.summary")


def test_a_preview_is_exactly_what_the_node_then_sends(run, sites):
    data = "--data tests.flower.federation:loaders --inputs img --target label"
    text = run(f"summarise a.toml --period 2027 {MODEL} {data} --preview --node-config", "drdv-name='a'")
    assert "Rows: 60" in text and not Path("a.key.sent").exists()
    federation.run(strategy(roster="roster.toml", period="2027"), grid := Wire(wrapped(), sites))
    assert re.search(r"SHA-256 (\w+)", text)[1] == sha256(read_reply(grid.received[0]))


def test_files_alone_or_with_live_parties_give_the_same_allocation(run, sites):
    for name in "abc":
        summarise(run, name)
    run(f"allocate a-2027.summary b-2027.summary c-2027.summary a-2027.summary {ALLOCATE} --out files")
    assert "has a ledger already" in run(f"allocate a-2027.summary b-2027.summary {ALLOCATE} --out second", code=1)
    assert not list(Path().glob("second*"))
    sites["c"]["drdv-decline"] = True
    chosen = strategy(
        roster="roster.toml", period="2027", summaries=["c-2027.summary"], out="mixed", ledger="files-ledger"
    )
    mixed = federation.run(chosen, Wire(wrapped(), sites)).allocation
    assert mixed.amounts == Ledger("files-ledger").allocation(1).amounts and not mixed.reserve
    assert all("give its shares" in verify(out, audit="files-ledger").checked[-1] for out in ("files", "mixed"))
    run("approve files-ledger --entry 2 --signer b.key --out paid")
    assert list(pd.read_csv("paid/payments.csv").payee) == ["vendor-a", "vendor-b", "vendor-c"]


def test_a_missing_file_is_an_absence_and_a_wrong_one_is_named(run, sites):
    for name, period in (("a", 2027), ("b", 2027), ("c", 2026)):
        summarise(run, name, period)
    assert "166,666.66 is held" in run(f"allocate a-2027.summary b-2027.summary {ALLOCATE} --out two")
    text = run(f"allocate a-2027.summary b-2027.summary c-2026.summary {ALLOCATE} --out bad", code=1)
    assert "'c-2026.summary' as a party's summary: The reply was signed for another period" in text
    with pytest.raises(InputError, match=r"c\.npz"):
        federation.run(
            strategy(roster="roster.toml", period="2027", summaries=["c.npz"]), grid := Wire(wrapped(), sites)
        )
    assert not grid.sent and Path("a-2027.summary").stat().st_mode & 0o077 == 0


def test_bagged_models_take_the_files_route_to_the_same_payouts_and_union_as_flower(run, sites):
    def step(name, options, code=0):
        return run(f"summarise {name}.toml --period 2027 --model {FOREST} --data {name}.npz {options}", code=code)

    Path("relayed").mkdir()
    for name in "abc":
        assert "sealed" in step(name, f"--out relayed/{name}.learners")
    assert "Hand those files to every site" in run(f"allocate relayed/a.learners {ALLOCATE} --out early", code=1)
    for name in "abc":
        assert f"Rows: {len(PARTIES[name][1])}" in step(name, f"--learners relayed --out {name}.judgement")
    run(f"allocate a.judgement b.judgement c.judgement {ALLOCATE} --out files")
    run("unite a.toml --period 2027 --learners relayed --out union.safetensors")

    unions = []
    app = bagged.bagged(on_model=lambda union, _: unions.append(union))
    live = DataOOBStrategy(rewards=POLICY, roster="roster.toml", period="2027").start(Wire(app, sites))
    assert Ledger("files-ledger").allocation().amounts == live.allocation.amounts
    assert "give its shares" in verify("files", audit="files-ledger").checked[-1]
    assert (Union.load("union.safetensors").predict_proba(bagged.X) == unions[0].predict_proba(bagged.X)).all()

    Path("relayed/z.learners").write_bytes(Path("a.judgement").read_bytes())
    assert "z.learners" in step("a", "--learners relayed --preview", code=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model tests.cases:nett --data a.npz --preview", "Cannot import 'tests.cases:nett'"),
        (f"{MODEL} --data a.npz --preview --learners .", "no file whose name ends in .learners"),
        (f"{MODEL} --data a.npz --preview --method data-oob", "needs a random forest"),
        (f"{MODEL} --data b.npz", "either --out"),
        (f"{MODEL} --data objects.npz --preview", "plain arrays"),
        (f"{MODEL} --data a.npz --out a.key", "already exists"),
    ],
)
def test_summarise_refuses_with_the_cause(run, sites, options, message):
    np.savez("objects.npz", X=np.array([{}]), y=[0])
    assert message in run(f"summarise a.toml --period 2027 {options}", code=1)


def test_a_renewed_roster_has_other_members_and_pinned_weights(run, sites):
    run("key d --out d.key")
    options = "--add d.key.pub --remove b --pin tests.site.test_member:pretrained"
    text = run(f"roster renew roster.toml --key c.key --out new.toml {options}")
    assert text == run("roster show new.toml") and "vendor-b" not in text and re.search(r"Pinned weights: \w{64}", text)
    assert "no member 'z'" in run("roster renew roster.toml --key c.key --out other.toml --remove z", code=1)


def test_hospitals_summarise_their_own_tables_by_one_schema(run, sites):
    for name, (_, rows) in zip("abc", cases.table(400).groupby("hospital"), strict=True):
        rows.drop(columns="hospital").to_excel(f"{name}.xlsx", index=False)
    assert "Used as numbers: 'age', 'blood pressure'" in run("schema a.xlsx --target outcome --out schema.toml")
    for name in "abc":
        run(f"summarise {name}.toml --period 2027 --data {name}.xlsx --schema schema.toml --out {name}.summary")
    run(f"allocate a.summary b.summary c.summary {ALLOCATE} --out files")
    run("simulate a.xlsx b.xlsx c.xlsx --schema schema.toml --policy policy.toml --rounds 1 --out simulated")
    files, simulated = (pd.read_csv(f"{out}/payouts.csv", index_col="party") for out in ("files", "simulated"))
    assert set(files.status) == {"ok"} and (files.share - simulated.share).abs().max() < 0.03
    assert "sealed" in run(
        "summarise a.toml --period 2027 --data a.xlsx --schema schema.toml --preview --method data-oob"
    )
    assert "--schema" in run("summarise a.toml --period 2027 --data a.xlsx --preview", code=1)

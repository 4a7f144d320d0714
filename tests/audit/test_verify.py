import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drdv_fl import InProcessGrid, InputError, Ledger, RewardPolicy, VerificationError, create_key, publish, verify
from drdv_fl.ledger.entries import Entry
from drdv_fl.ledger.signed import sha256
from drdv_fl.report.manifest import Manifest
from tests import figures
from tests.flower.federation import NODES, run, strategy, wrapped


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Two periods from Flower runs, the first approved. `out` is the second one's."""
    root = tmp_path_factory.mktemp("original")
    ledger, grid = Ledger(root / "ledger"), InProcessGrid(wrapped(), NODES)
    ledger.approve(run(strategy(period="2026", ledger=ledger), grid).entry, by="the treasurer")
    run(strategy(period="2027", ledger=ledger, out=root / "out"), grid)
    return root


@pytest.fixture
def root(original, tmp_path):
    return shutil.copytree(original, tmp_path / "root")


def edit(path, old, new):
    assert old.encode() in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode(), 1))


def swap(first, second):
    one, other = first.read_bytes(), second.read_bytes()
    first.write_bytes(other)
    second.write_bytes(one)


def receipt(root, party="a"):
    return next((root / "out" / "statements").glob(f"{party}-*.receipt.json"))


def summary(root, entry, party):
    hashes = Ledger(root / "ledger").book().draft(entry).origin.sources.summaries[0]
    return root / "ledger" / "summaries" / f"{hashes[party]}.summary"


def test_it_says_what_it_checked_and_what_it_could_not(root):
    alone = " ".join(verify(root / "out").cautions)
    assert "Only its own key" in alone and "taken as recorded" in alone and "later receipt" in alone
    full = verify(root / "out", key=root / "out/ledger.pub", audit=root / "ledger/summaries", receipts=[receipt(root)])
    assert full.cautions == ["It holds a rehearsal, which is not for payment."]
    assert sum("give its shares" in line for line in full.checked) == 2


@pytest.mark.parametrize(("target", "entries"), [("out", "out/ledger"), ("ledger", "ledger/entries")])
@pytest.mark.parametrize(
    ("tamper", "message"),
    [
        (lambda f: edit(f / "000002.json", "treasurer", "chair"), "entry 2 .*changed"),
        (lambda f: edit(f / "000001.json", '"budget": "5', '"budget": "6'), "entry 1 .*changed"),
        (lambda f: edit(f / "000002.json", '"by"', '"by": "the chair", "by"'), "entry 2 .*twice"),
        (lambda f: (f / "000003.json").write_text("[" * 10**5), "entry 3 "),
        (lambda f: (f / "000001.json").unlink(), "entry 1 .*no such file"),
        (lambda f: (f / "000002.json").unlink(), "entry 2 .*no such file"),
        (lambda f: swap(f / "000002.json", f / "000003.json"), "entry 2 .*reordered"),
        (lambda f: shutil.copy(f / "000002.json", f / "000004.json"), "entry 4 .*reordered"),
    ],
)
def test_a_changed_removed_or_reordered_entry_is_named(root, target, entries, tamper, message):
    tamper(root / entries)
    with pytest.raises(VerificationError, match=message):
        verify(root / target)


def reverse_rows(path):
    header, *rows = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join([header, *rows[::-1]]))


@pytest.mark.parametrize(
    ("tamper", "message"),
    [
        (lambda out: edit(out / "payouts.csv", "EUR", "CHF"), "'payouts.csv', a file of entry 3.*changed"),
        (lambda out: reverse_rows(out / "payouts.csv"), "'payouts.csv', a file of entry 3.*changed"),
        (lambda out: (out / "payouts.csv").unlink(), "'payouts.csv', a file of entry 3.*missing"),
        (lambda out: edit(out / "policy.toml", "500000", "600000"), "'policy.toml', a file of entry 3.*changed"),
        (lambda out: (out / "policy.toml").unlink(), "'policy.toml', a file of entry 3.*missing"),
        (lambda out: edit(out / "report.html", "DRAFT", "APPROVED"), "'report.html', a file of entry 3"),
        (lambda out: (out / "payments.csv").write_text("party,amount"), "'payments.csv'.*not signed"),
        (lambda out: (out / "manifest.json").unlink(), "manifest.json.*entry 3"),
        (lambda out: (out / "ledger/000003.json").unlink(), "entry 3 is missing"),
        (lambda out: shutil.rmtree(out / "ledger"), "entry 1 is missing"),
    ],
)
def test_a_changed_or_removed_output_is_named(root, tamper, message):
    tamper(root / "out")
    with pytest.raises(VerificationError, match=message):
        verify(root / "out")


@settings(max_examples=150)
@given(st.data())
def test_any_changed_byte_fails(original, data):
    paths = sorted(path for path in (original / "out").rglob("*.*") if path.name != "manifest.json")
    path = data.draw(st.sampled_from(paths))
    before = path.read_bytes()
    position, change = data.draw(st.integers(0, len(before) - 1)), data.draw(st.integers(1, 255))
    try:
        path.write_bytes(before[:position] + bytes([before[position] ^ change]) + before[position + 1 :])
        with pytest.raises(VerificationError, match=r"entry \d"):
            verify(original / "out")
    finally:
        path.write_bytes(before)


@pytest.mark.parametrize(
    "tamper",
    [
        lambda root: summary(root, 3, "a").unlink(),
        lambda root: edit(summary(root, 3, "a"), "2027", "2028"),
        lambda root: swap(summary(root, 3, "a"), summary(root, 3, "b")),
    ],
)
def test_a_changed_removed_or_swapped_summary_is_named(root, tamper):
    tamper(root)
    with pytest.raises(VerificationError, match="entry 3 fails: the summary of 'a'"):
        verify(root / "out", audit=root / "ledger")


def test_a_ledger_cut_short_or_rewritten_is_caught_against_a_receipt(root):
    (root / "ledger/entries/000003.json").unlink()
    assert verify(root / "ledger").checked
    with pytest.raises(VerificationError, match=r"entry 3 is missing.*cut short"):
        verify(root / "ledger", receipts=[receipt(root)])
    figures.draft(Ledger(root / "ledger"), "2027")
    with pytest.raises(VerificationError, match=r"entry 3 .*rewritten"):
        verify(root / "ledger", receipts=[receipt(root)])


def test_a_hospital_checks_its_receipt_alone(root, tmp_path):
    alone = shutil.copy(receipt(root), tmp_path)
    amount = Ledger(root / "ledger").allocation().amounts["a"]
    assert f"'a' gets EUR {amount:,}" in verify(alone, key=root / "out/ledger.pub").checked[0]
    with pytest.raises(VerificationError, match="not the one you brought"):
        verify(alone, key=create_key("other", tmp_path / "other"))
    edit(Path(alone), str(amount), str(amount + 1))
    with pytest.raises(VerificationError, match="changed"):
        verify(alone)


def test_a_folder_signed_anew_fails_only_against_the_auditors_key(root, tmp_path):
    forged = publish(figures.three_entries(tmp_path / "forged"), 3, tmp_path / "out")
    assert "Only its own key" in verify(forged).cautions[0]
    with pytest.raises(VerificationError, match="not the one you brought"):
        verify(forged, key=root / "out/ledger.pub")


def resign(root, number, **changes):
    """What the holder of the ledger's key could do."""
    ledger, path = Ledger(root / "ledger"), root / "ledger" / "entries" / f"{number:06}.json"
    entry, _ = Entry.read(path)
    path.write_bytes(
        entry.model_copy(update={"event": entry.event.model_copy(update=changes)}).sign(ledger.key(ledger.book()))
    )


def test_the_key_holder_cannot_change_amounts_or_payments(root):
    amounts = Ledger(root / "ledger").allocation().amounts
    swapped = amounts | {"a": amounts["b"], "b": amounts["a"]}
    shutil.copytree(root, root / "second")
    resign(root, 3, amounts=swapped)
    with pytest.raises(VerificationError, match=r"entry 3 .*amounts do not follow"):
        verify(root / "ledger")
    resign(root / "second", 2, payments=swapped)
    with pytest.raises(VerificationError, match=r"entry 2 .*payments"):
        verify(root / "second" / "ledger")


def test_the_key_holder_cannot_sign_another_list_of_payouts(root):
    ledger, out = Ledger(root / "ledger"), root / "out"
    edit(out / "payouts.csv", str(ledger.allocation().amounts["a"]), "1.00")
    manifest, _ = Manifest.read(out / "manifest.json")
    files = manifest.files | {"payouts.csv": sha256((out / "payouts.csv").read_bytes())}
    (out / "manifest.json").write_bytes(manifest.model_copy(update={"files": files}).sign(ledger.key(ledger.book())))
    with pytest.raises(VerificationError, match=r"'payouts.csv'.*not the entry's"):
        verify(out)


@pytest.mark.parametrize(("what", "message"), [("shares", "give 'a' a share"), ("policy", "signed for another")])
def test_the_summaries_show_up_other_shares_or_another_policy(root, what, message):
    ledger = Ledger(root / "ledger")
    old = ledger.book().draft(3)
    v = old.allocation.valuation
    shifted = replace(v, shares=v.shares | {"a": v.shares["a"] + 0.001, "b": v.shares["b"] - 0.001})
    terms = (shifted, old.allocation.policy) if what == "shares" else (v, RewardPolicy(500000, "EUR", "rows"))
    ledger.record(figures.allocate(*terms, period="2027"), sources=old.origin.sources)
    assert verify(ledger.folder).checked
    with pytest.raises(VerificationError, match=f"entry 4 fails.*{message}"):
        verify(ledger.folder, audit=ledger.folder)


def test_an_entry_of_a_later_format_asks_for_an_upgrade(root):
    ledger, path = Ledger(root / "ledger"), root / "ledger/entries/000003.json"
    path.write_bytes(Entry.read(path)[0].model_copy(update={"version": 99}).sign(ledger.key(ledger.book())))
    with pytest.raises(InputError, match="upgrade"):
        verify(ledger.folder)

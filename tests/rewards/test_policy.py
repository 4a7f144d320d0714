import decimal
import inspect
import pickle
from dataclasses import FrozenInstanceError, replace
from decimal import Decimal

import pytest

from drdv_fl import InputError, RewardPolicy

POLICY = RewardPolicy("500000.50", "EUR", pools={"drge": "87.5%", "equal": 0.125}, base_fee=1000, cap="40%")
TYPED = """# Agreed by the board
Budget = 500_000.50
currency = "eur"
"base fee" = "1000"
CAP = "40 %"
absent = "Reserve"

[Pools]
Equal = "12.5%"
drge = 0.875
"""


def load(tmp_path, text):
    (tmp_path / "policy.toml").write_bytes(text.encode())
    return RewardPolicy.load(tmp_path / "policy.toml")


@pytest.mark.parametrize("text", [TYPED, "\ufeff" + TYPED.replace("\n", "\r\n"), POLICY.to_toml()])
def test_a_file_gives_the_same_policy_and_hash_however_it_is_typed(tmp_path, text):
    with decimal.localcontext(prec=2):
        policy = load(tmp_path, text)
        assert policy == POLICY and policy.cap == Decimal("200000.20")
        fingerprint = policy.fingerprint
    assert fingerprint == POLICY.fingerprint


@pytest.mark.parametrize("status", ["never-trained", "Never_Trained", '"never trained"'])
def test_decisions_by_status_are_read_however_they_are_typed(tmp_path, status):
    policy = load(tmp_path, f'{TYPED}[Flagged]\n{status} = "Release"\noverlap = "reserve"')
    assert policy.flagged == {"never-trained": "release"} and load(tmp_path, policy.to_toml()) == policy


def test_every_term_changes_the_hash():
    changes = [{"budget": 101}, {"currency": "CHF"}, {"basis": "shapley"}, {"base_fee": 1}, {"floor": 1}, {"cap": 99}]
    changes += [{}, {"absent": "share"}, {"pools": {"drge": 0.5, "rows": 0.5}}]
    changes += [{"flagged": "share"}, {"flagged": "release"}, {"flagged": {"overlap": "share"}}]
    assert len({RewardPolicy(**{"budget": 100, "currency": "EUR"} | x).fingerprint for x in changes}) == len(changes)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("CAP", "caps", "Did you mean 'cap'"),
        ("drge =", "drg =", "Did you mean 'drge'"),
        ("Budget = 500_000.50", "", "no budget"),
        ("500_000.50", "500.000", "thousands separators"),
        ("500_000.50", "500,000", "line 2"),
        ("500_000.50", "1e999999999", "budget"),
        ("500_000.50", "inf", "budget"),
        ('"1000"', "-5", "base_fee"),
        ('"1000"', "300000", "no lower than floor and base_fee"),
        ('"1000"', "0.02", 'Write "2%"'),
        ('"40 %"', '"140%"', "cap must be"),
        ("0.875", "0.8", "add up to 100%"),
        ("0.875", "87.5", "The pool 'drge'"),
        ('"Reserve"', '"keep"', "absent must be"),
        ('absent = "Reserve"', 'basis = "shapley"', "either basis or pools"),
        ('absent = "Reserve"', "cap = 1", "given twice"),
        ('absent = "Reserve"', "version = 3", "version must be 1 or 2"),
        ('absent = "Reserve"', 'flagged = "keep"', "flagged must be"),
        ('absent = "Reserve"', 'flagged = {overlapp = "share"}', "Did you mean 'overlap'"),
        ('absent = "Reserve"', "flagged = {overlap = true}", "flagged for overlap must be"),
    ],
)
def test_a_mistyped_or_impossible_file_is_refused_with_its_cause(tmp_path, old, new, message):
    with pytest.raises(InputError, match=f"policy.toml.*{message}"):
        load(tmp_path, TYPED.replace(old, new))


@pytest.mark.parametrize("terms", [{"floor": 26}, {"base_fee": "26%"}, {"cap": 24}])
def test_terms_that_four_parties_cannot_meet_are_refused(terms):
    with pytest.raises(InputError, match="4 parties"):
        RewardPolicy(100, "EUR", **terms).check_parties(4)


@pytest.mark.parametrize("budget", [500000, 500000.0, " 500000 ", Decimal("5E+5")])
def test_a_budget_may_be_any_plain_number(budget):
    assert RewardPolicy(budget, "jpy") == RewardPolicy("500000", "JPY")


@pytest.mark.parametrize("budget", ["500,000", "500.000", "0", "-5", "nan", "1e99", "", "9" * 19, True, 0.1 + 0.2])
def test_a_doubtful_budget_is_refused(budget):
    with pytest.raises(InputError, match="budget"):
        RewardPolicy(budget, "EUR")


@pytest.mark.parametrize("settings", [{"currency": "EURO"}, {"currency": "XAU"}, {"basis": "size"}])
def test_an_unknown_currency_or_basis_is_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        RewardPolicy(**{"budget": 1, "currency": "EUR", **settings})


def test_a_policy_is_a_value_that_cannot_be_changed():
    by_position = RewardPolicy(100, "eur", "Shapley")
    by_keyword = RewardPolicy(basis="shapley", currency="EUR", budget="100.00")
    assert len({by_position, by_keyword, POLICY, pickle.loads(pickle.dumps(POLICY))}) == 2
    assert replace(POLICY, cap="50%").cap == Decimal("250000.25")
    for name in ("budget", "budgett"):
        with pytest.raises(FrozenInstanceError):
            setattr(POLICY, name, 1)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"currency": "EURO", "cap": "50%"}, "currency must be an ISO 4217 code such as 'EUR', got 'EURO'."),
        ({"budget": 0, "floor": "1%"}, "budget must be more than 0."),
        ({"basis": "rows", "pools": {"drge": 1}}, "Give either basis or pools, not both."),
    ],
)
def test_the_message_is_the_first_fault_alone(terms, message):
    with pytest.raises(InputError) as raised:
        RewardPolicy(**{"budget": 100, "currency": "EUR"} | terms)
    assert str(raised.value) == message


def test_the_signature_shows_which_terms_may_be_given_by_position():
    parameters = inspect.signature(RewardPolicy).parameters.values()
    assert [x.name for x in parameters if x.kind is x.POSITIONAL_OR_KEYWORD] == ["budget", "currency", "basis"]

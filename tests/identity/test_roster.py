import stat
from pathlib import Path

import pytest

from drdv_fl import InputError, create_key, create_roster, renew_roster
from drdv_fl.identity.keys import PrivateKey, PublicKey
from drdv_fl.identity.roster import Roster

# Throwaway keys, as version 1 of the formats stores them. Every later release must open these very files.
STORED = Path(__file__).parent / "version_1"


def test_version_1_files_open():
    roster = Roster.load(STORED / "roster.toml")
    assert roster.fingerprint == "77297b8e34998b03881f872b8050c61fe5b05df7a4da2a5dd820b02e30a00937"
    for name in ("a.key", "b.key"):
        key = PrivateKey.load(STORED / name)
        assert key.public() == PublicKey.load(STORED / f"{name}.pub")
        assert (
            roster.secret(key).key("sketch").hex() == "d6d671e5d509f913686a934e003839da8adbb57e6930264262e41b852b1223c5"
        )


def test_the_secret_and_the_private_keys_stay_private(consortium):
    key, text = PrivateKey.load(consortium / "a.key"), (consortium / "roster.toml").read_text()
    secret = Roster.load(consortium / "roster.toml").secret(key)
    assert secret.value.hex() not in text and key.private_key not in text + repr(key)
    assert stat.S_IMODE((consortium / "a.key").stat().st_mode) == 0o600


def test_an_existing_key_is_never_replaced(consortium):
    before = (consortium / "a.key").read_bytes()
    with pytest.raises(InputError, match="already exists"):
        create_key("a", consortium / "a.key")
    assert (consortium / "a.key").read_bytes() == before


def test_a_roster_saved_on_windows_is_the_same_roster(consortium):
    path, fingerprint = consortium / "roster.toml", Roster.load(consortium / "roster.toml").fingerprint
    path.write_text(f"# Ours\n\n{path.read_text()}", encoding="utf-8-sig", newline="\r\n")
    assert Roster.load(path).fingerprint == fingerprint


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('name = "b"', 'name = "x"', "changed after 'a' signed"),
        ("version = 3", "version = 1", "changed after"),
        ("version = 3", "version = 4", "version"),
        ("[[members]]", '[[members]]\npayee = "mine"', "changed after"),
    ],
)
def test_an_altered_roster_is_refused(consortium, old, new, message):
    path = consortium / "roster.toml"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"roster.toml.*{message}"):
        Roster.load(path)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (["b.key.pub", "c.key.pub"], "Only a member"),
        (["a.key.pub", "a.key.pub"], "share one"),
        (["a.key.pub"], "at least two"),
        (["a.key.pub", "b.key"], "b.key' as a drdv-fl public key"),
        (["a.key.pub", "absent"], "absent"),
    ],
)
def test_a_bad_list_of_members_is_refused(consortium, members, message):
    with pytest.raises(InputError, match=message):
        create_roster(consortium / "new", key=consortium / "a.key", members=[consortium / name for name in members])


def test_a_version_1_roster_takes_no_unsigned_payee_and_can_be_renewed(tmp_path):
    (tmp_path / "old").write_text(
        (STORED / "roster.toml").read_text().replace("[[members]]", '[[members]]\npayee = "x"')
    )
    with pytest.raises(InputError, match="changed after"):
        Roster.load(tmp_path / "old")
    joiner = create_key("c", tmp_path / "c.key", payee="V-17")
    renew_roster(STORED / "roster.toml", tmp_path / "new", key=STORED / "a.key", add=[joiner], remove=["Test B"])
    old, new, key = (
        Roster.load(STORED / "roster.toml"),
        Roster.load(tmp_path / "new"),
        PrivateKey.load(STORED / "a.key"),
    )
    assert {member.name: member.payee for member in new.members} == {"Test A": None, "c": "V-17"}
    assert old.secret(key) != new.secret(key) == new.secret(PrivateKey.load(tmp_path / "c.key"))
    with pytest.raises(InputError, match="not on the roster"):
        renew_roster(tmp_path / "new", tmp_path / "coup", key=STORED / "b.key", add=[STORED / "b.key.pub"])


def test_version_2_files_open():
    roster = Roster.load(STORED.with_name("version_2") / "roster.toml")
    assert roster.fingerprint == "11ce28dd6302c110337d65639a8901c06c03bcb8a1235a3b965638ddef005449"
    assert roster.weights == "ab" * 32 and roster.secret(PrivateKey.load(STORED / "a.key"))
    assert roster.member("c").payee == PublicKey.load(STORED.with_name("version_2") / "c.key.pub").payee == "V-17"

"""The signed replies that a ledger keeps, and their valuation."""

from pathlib import Path
from typing import Any

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.flags import Flag
from drdv_fl.identity.roster import identities
from drdv_fl.ledger.chain import summary_path
from drdv_fl.ledger.drafts import Draft
from drdv_fl.ledger.signed import sha256
from drdv_fl.methods.registry import method_named
from drdv_fl.methods.scorer import Scorer
from drdv_fl.replies.envelope import Occasion, max_bytes, open_reply
from drdv_fl.rule.valuation import Valuation
from drdv_fl.storage.files import read_bounded


def stored_replies(draft: Draft, server_round: int, folder: Path) -> dict[str, Any]:
    """By name, what each party sent for that round of a draft with sources, or else its flag.

    Raises
    ------
    InputError
        Unless each file in `folder` is unchanged, and its party signed it for this period and policy.
    """
    sources = draft.origin.sources
    assert sources is not None
    recorded = draft.valuations[server_round]
    occasion = Occasion(sources.consortium, sources.period, draft.origin.policy_hash, server_round)
    form = method_named(recorded.method).reply
    identity = identities(sources.roster, sources.seed)
    replies: dict[str, Any] = {name: next(iter(flags), Flag.NO_REPLY) for name, flags in recorded.flags.items()}
    for name, digest in sources.summaries.get(server_round, {}).items():
        path = summary_path(folder, digest)
        try:
            reply = read_bounded(path, max_bytes(form))
            if sha256(reply) != digest:
                raise InputError("it was changed")
            signer, content = open_reply(reply, identity, occasion, form)
            if signer != name:
                raise InputError(f"{signer!r} signed it")
        except InputError as error:
            raise InputError(f"the summary of {name!r}, {path.name}: {error}") from None
        if name in replies:
            replies[name] = content
    return replies


def value_again(draft: Draft, server_round: int, folder: Path) -> Valuation:
    """The valuation that the current rule gives the `stored_replies`, with the seed that the draft records."""
    sources = draft.origin.sources
    assert sources is not None
    recorded = draft.valuations[server_round]
    replies = stored_replies(draft, server_round, folder)
    scorer = Scorer(method_named(recorded.method), recorded.rehearsal, sources.seed, sources.coalitions)
    found = scorer.value(replies).within(sources.roster.agreed_patients if sources.roster else {})
    # The replies do not show who trained, so that flag is taken from the record.
    never_trained = [name for name, flags in recorded.flags.items() if Flag.NEVER_TRAINED in flags]
    return found.withheld(never_trained, Flag.NEVER_TRAINED)

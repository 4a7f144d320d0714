"""From the judges' reports on bagged models to what the rule needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.methods.bagged.judgement import Judgement
from drdv_fl.methods.bagged.server.admission import admit
from drdv_fl.methods.bagged.server.coalitions import play
from drdv_fl.methods.bagged.server.explained import explained, recognised
from drdv_fl.methods.bagged.server.panel import Panel
from drdv_fl.outcomes.outcome import Labels, Outcome
from drdv_fl.replies.content import Source
from drdv_fl.rule.measurements import ClassMix, Consortium, Contributions, Correlations
from drdv_fl.rule.peers import peers_quantile
from drdv_fl.rule.tallies import equal_pairs, exact_copies, shared_rows


def measure(replies: Mapping[str, Judgement | Flag], device: torch.device) -> tuple[Consortium, dict[str, Flag]]:
    """From each party's judgement or flag to those that the rule can value, and the flags of all the others."""
    admission = admit(replies)
    names = list(admission.judgements)
    judgements = list(admission.judgements.values())
    panel = Panel.of(admission.judgements, device)
    rows = panel.labels.rows
    sources = [Source.or_plain(judgement.layout.source, judgement.layout.rows) for judgement in judgements]
    distinct = rows.new_tensor([source.distinct for source in sources])
    pairs = equal_pairs([judgement.tally for judgement in judgements], device)
    shared = shared_rows(pairs, distinct)
    copies = rows.new_tensor([judgement.layout.repeats for judgement in judgements])
    repeats = _repeats(copies, exact_copies(pairs, distinct))
    panel = replace(
        panel,
        ran=panel.ran & (shared == 0),
        observations=panel.observations / copies.minimum(panel.observations),
        labels=replace(panel.labels, rows=rows / repeats),
    )

    outlying = {party: admission.outlying[name] for party, name in enumerate(names) if name in admission.outlying}
    usual = [party for party in range(len(names)) if party not in outlying]
    consortium = Consortium(
        names=names,
        labels=panel.labels,
        patients=rows,
        sources=sources,
        repeats=repeats,
        shared=shared,
        outlying=outlying,
        deviation=dict(zip(usual, _mean_scores(panel.select(usual)).tolist(), strict=True)),
        ridge=0.0,
        measurer=_Measurer(panel),
    )
    return consortium, admission.refused


@dataclass(frozen=True)
class _Measurer:
    everyone: Panel

    def correlations(self, parties: Sequence[int], outcome: Outcome) -> Correlations:
        """The shared model is the union, or a party's own learners if they do better, as a specialist's do."""
        panel = self.everyone.select(parties)
        votes = panel.labels.votes
        union = panel.correlation(panel.ran * votes)
        shared = union.maximum(panel.correlation(panel.own))
        peers = panel.correlation(panel.peers(votes))
        # A report sums over the classes, so it does not show how hard a party's own are to tell apart.
        return Correlations(shared, peers, foreseen=torch.ones_like(peers), precision=panel.observations.sqrt())

    def contributions(self, parties: Sequence[int], outcome: Outcome) -> Contributions:
        """A party's value is its part of the patients times the part of its labels' variance that is explained.

        Each patient is charged a part of the usual figure. Without that, padding with rows that explain nothing would
        cost nothing, though the party's learners are the worse for it.
        """
        panel = self.everyone.select(parties)
        labels = panel.labels
        found, errors = explained(panel)
        patients = labels.rows / labels.rows.sum()
        usual = (patients @ found / (patients * labels.varies).sum()).nan_to_num(0)
        weights = patients * labels.varies
        if not outcome.own_means:
            # One class leaves no variance to explain. It counts as usual if the peers that hold it recognise it.
            shown = (recognised(panel) / (RULE.class_separation * usual)).nan_to_num(1).clamp(max=1)
            found = torch.where(labels.varies, found, usual * shown)
            errors = torch.where(labels.varies, errors, (usual.clamp(min=0) / panel.observations).sqrt())
            weights = patients * (labels.means * outcome.label_scales(labels).square()).sum(1)
            weights = weights / weights.sum()
        values = weights * (found - RULE.row_charge * usual) / (1 - RULE.row_charge)
        return Contributions(
            values=values,
            errors=weights * errors / (1 - RULE.row_charge),
            unexplained=1 - found,
            classes=None if outcome.own_means else _class_mix(labels, values, found / usual),
            helps=partial(_helps, panel),
            play=partial(play, panel),
        )


def _repeats(copies: Tensor, exact: Tensor) -> Tensor:
    """How many times each party's rows seem to occur, from the `copies` that it found and those in its tally.

    A site counts rows with one label and nearly the same inputs. Honest tables have some, so the peers set the scale.
    """
    near = torch.where(copies > RULE.alike_ratio * peers_quantile(copies, 0.5), copies, 1)
    return near.maximum(torch.where(copies > RULE.repeat_ratio, exact, 1))


def _class_mix(labels: Labels, values: Tensor, relative: Tensor) -> ClassMix:
    """`relative` is each party's R2 over the consortium's, (parties,).

    A report sums over the classes. So a party's value is put down to its classes as far as they differ from the
    consortium's, and a class counts as told apart as well as the labels of those who hold it are explained.
    """
    patients = labels.rows / labels.rows.sum()
    unlike = (labels.means - labels.pooled_means).abs().sum(1).clamp(max=1) * labels.varies
    by_class = (patients * relative) @ labels.means / labels.pooled_means
    return ClassMix((values.sum() * patients).lerp(values, unlike), by_class.nan_to_num(0).clamp(0, 1).square())


def _mean_scores(panel: Panel) -> Tensor:
    """Each party's mean Data-OOB value under everyone's learners: 0 for shuffled labels, and 1 for perfect learners."""
    return panel.with_labels(torch.nn.functional.normalize(panel.ran.double(), p=1, dim=1))


def _helps(panel: Panel, judges: Tensor) -> Tensor:
    """The mean Data-OOB value of each judge's rows under each party's learners, (parties, judges)."""
    scores = (panel.gram[:, -1, :-1] * panel.ran / panel.gram[:, -1, -1:]).nan_to_num(0, 0, 0)
    return scores[judges].T

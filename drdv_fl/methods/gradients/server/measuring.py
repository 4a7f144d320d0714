"""From the parties' summaries to what the rule needs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import NEXT_PATIENTS
from drdv_fl.methods.gradients.server.admission import admit
from drdv_fl.methods.gradients.server.agreement import correlations
from drdv_fl.methods.gradients.server.borders import Borders
from drdv_fl.methods.gradients.server.classes import class_mix
from drdv_fl.methods.gradients.server.coalitions import play
from drdv_fl.methods.gradients.server.copies import jittered_copies
from drdv_fl.methods.gradients.server.marginal import Path
from drdv_fl.methods.gradients.server.moments import trace
from drdv_fl.methods.gradients.server.outlook import outlook
from drdv_fl.methods.gradients.server.projection import Axes, Projection
from drdv_fl.methods.gradients.server.repeats import count_repeats
from drdv_fl.methods.gradients.server.ridge import choose_ridge, deviations
from drdv_fl.methods.gradients.summary import Summary
from drdv_fl.numerics.arrays import free_bytes
from drdv_fl.outcomes.kinds import outcome_for, reply_labels
from drdv_fl.outcomes.outcome import Outcome
from drdv_fl.replies.content import Source
from drdv_fl.rule.measurements import Consortium, Contributions, Correlations
from drdv_fl.rule.tallies import equal_pairs, exact_copies, shared_rows


def measure(replies: Mapping[str, Summary | Flag], device: torch.device) -> tuple[Consortium, dict[str, Flag]]:
    """From each party's summary or flag to those that the rule can value, and the flags of all the others."""
    admission = admit(_resident(replies, device), device)
    names = list(admission.summaries)
    summaries = list(admission.summaries.values())
    borders = Borders.of(summaries, device)
    rows = borders.labels.rows
    sources = [Source.or_plain(summary.source, count) for summary, count in zip(summaries, rows.tolist(), strict=True)]
    distinct = rows.new_tensor([source.distinct for source in sources])
    pairs = equal_pairs([summary.tally for summary in summaries], device)

    # An outlying party has all its pay held, and is no yardstick for the others.
    usual = [party for party, name in enumerate(names) if name not in admission.outlying]
    fits = [admission.fits[names[party]] for party in usual]
    rows_a_patient = (distinct / rows)[usual]
    # The samples of a row's positions may have all but no noise left in their mean.
    least_noise = (reply_labels(summaries[0]).observations == 1) / rows_a_patient
    repeats = torch.ones_like(rows)
    copies = exact_copies(pairs[usual][:, usual], distinct[usual])
    repeats[usual] = count_repeats(fits, rows[usual], copies, least_noise)
    measurer = _Measurer(summaries, borders, repeats, usual)
    shared = shared_rows(pairs, distinct)
    positions = torch.tensor(usual, device=device)
    among_usual = positions[:, None], positions
    jittered = measurer.jittered_copies(least_noise) * rows_a_patient.outer(rows_a_patient).sqrt()
    shared[among_usual] = shared[among_usual].maximum(jittered)
    ridge, deviation = measurer.deviations()
    consortium = Consortium(
        names=names,
        labels=replace(borders.labels, rows=rows / repeats),
        patients=rows,
        sources=sources,
        repeats=repeats,
        shared=shared,
        outlying={party: admission.outlying[name] for party, name in enumerate(names) if name in admission.outlying},
        deviation=dict(zip(usual, deviation.tolist(), strict=True)),
        ridge=float(ridge),
        measurer=measurer,
    )
    return consortium, admission.refused


class _Measurer:
    """Measures on the principal axes of the parties that were last valued, at first those that are `usual`."""

    def __init__(self, summaries: Sequence[Summary], borders: Borders, repeats: Tensor, usual: list[int]) -> None:
        self._all_summaries = summaries
        self._all_borders = borders
        self._repeats = repeats
        self._project(usual)

    def correlations(self, parties: Sequence[int], outcome: Outcome) -> Correlations:
        return correlations(self._projection.select([self._parties.index(party) for party in parties]), outcome)

    def contributions(self, parties: Sequence[int], outcome: Outcome) -> Contributions:
        if parties != self._parties:
            self._project(list(parties))  # so that a party which was set aside leaves no trace in the axes
        projection = self._projection
        moments = projection.prepared(outcome)
        ridge = choose_ridge(moments)
        path = Path(moments, ridge)
        values, errors = path.values()
        classes = None if outcome.own_means else class_mix(projection, outcome, moments, ridge, path)
        unexplained = path.noise * moments.rows / trace(moments.square)
        growth = NEXT_PATIENTS * self._repeats[list(parties)] / self._borders.labels.rows
        gains = outlook(moments, ridge, path.noise, growth)
        return Contributions(values, errors, unexplained, classes, path.helps, partial(play, moments, ridge), *gains)

    def deviations(self) -> tuple[Tensor, Tensor]:
        """The ridge, and the paper's model deviation of each party."""
        moments = self._projection.prepared(outcome_for(self._projection.labels))
        ridge = choose_ridge(moments)
        return ridge, deviations(moments, ridge)

    def jittered_copies(self, least_noise: Tensor) -> Tensor:
        return jittered_copies(self._summaries, self._borders, self._axes, least_noise)

    def _project(self, parties: list[int]) -> None:
        weights = reply_labels(self._all_summaries[0]).observations / self._repeats[parties]
        self._parties = parties
        self._summaries = [self._all_summaries[party] for party in parties]
        self._borders = self._all_borders.select(parties)
        self._axes = Axes.of(self._summaries, weights)
        self._projection = Projection.of(self._summaries, self._borders, self._axes).weighted(weights)


def _resident(replies: Mapping[str, Summary | Flag], device: torch.device) -> dict[str, Summary | Flag]:
    """With the summaries on `device` if they leave it room to work. Otherwise each is sent there when it is read."""
    sent = {name: reply for name, reply in replies.items() if isinstance(reply, Summary)}
    if device.type != "cuda" or sum(summary.packed.nbytes for summary in sent.values()) > free_bytes(device) / 2:
        return dict(replies)
    return {**replies, **{name: replace(summary, packed=summary.packed.to(device)) for name, summary in sent.items()}}

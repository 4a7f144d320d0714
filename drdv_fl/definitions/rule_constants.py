"""Every number that the payout rule depends on. A ledger entry stores them with the rule's number."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rule:
    """A change to any of these, or to a formula that moves money, makes a new rule with a new `number`.

    docs/method.md explains each step. The names say which one a constant belongs to.
    """

    number: int = 2

    # Admission. The ratios are to the median party.
    max_norm_ratio: float = 4  # of the features' mean squared norm
    min_variance_ratio: float = 0.02  # of the features' variance
    max_label_ratio: float = 300  # of a regression label's spread, either way

    # Outcomes.
    withheld_cases: float = 2  # the most cases that a party which shows none is taken to have kept at home
    withheld_rate: float = 0.3  # and its highest rate, as a part of the consortium's
    surprising_cases: float = 25  # showing none is flagged where the consortium's rate would give this many
    class_power: float = 0.125  # each class's column is divided by this power of its frequency
    class_floor: float = 0.55  # the least that a class's patients are worth, as a part of the common rate
    class_separation: float = 0.4  # a class earns its floor in full from this part of the median one's separation

    # The screen.
    honest_effect: float = 0.9  # an honest party's agreement, as a part of the other parties'
    honest_spread: float = 0.3  # and how far that varies
    odds_per_party: float = 2  # the prior odds that a party's labels are real, for each party
    contrary_z: float = -3

    # The marginal DRGE.
    epsilon: float = 0.25  # the radius of the chi-square ball
    axes: int = 128
    path_nodes: int = 16
    ridge_decades: tuple[int, int] = (-9, 2)  # the ridges tried, as powers of ten of the Gram matrix's trace
    ridge_steps: int = 177
    max_leverage: float = 0.9
    row_charge: float = 0.25  # under Data-OOB, the part of the usual value that each patient is charged

    # Weak evidence.
    signal_z: float = 2  # the total value must pass this many standard errors before values count at all
    spreads: tuple[float, ...] = (0.1, 0.2, 0.4)  # how far values per information may really differ among parties
    alike: float = 0.5  # the prior chance that they do not differ
    own_error_part: float = 0.33  # a party's own variance counts once this part of it passes the typical variance
    max_raise: float = 1  # standard errors by which a value may be drawn upwards

    # Holds.
    clean_ratio: float = 1.38  # of a party's rate over its noise's spread, to the peers' upper quartile
    clean_noise: float = 0.08  # less noise than this part of the labels' variance counts as this
    clean_margin: float = 1  # standard errors
    clean_gain: float = 1.08  # labels are not questioned while they earn less than this times the common rate
    repeat_ratio: float = 1.6  # the fewest repeats that are flagged
    repeat_margin: float = 3  # standard errors
    repeat_signal: float = 1.25  # the factor on what real signal or chance is expected to add
    jitter_ratio: float = 2.5  # the same for rows that are not exactly equal
    alike_ratio: float = 2  # under Data-OOB, of a party's nearly equal rows to the median peer's
    repeat_bands: int = 3  # the last bands of a party's own fit, in which repeats are looked for
    first_band: int = 16  # features in the first band of a party's own fit
    least_noise: float = 0.05  # the part of the labels' variance that must be left for a band to show repeats
    overlap_margin: float = 6  # standard errors, since there are many more pairs than parties
    overlap_rows: int = 5

    # What counts as rounding, relative to the sums that it arose in.
    rounding: float = 1e-11
    rounded_variance: float = 1e-14
    rounded_axis: float = 1e-9

    # The Shapley, Banzhaf and leave-one-out values of whole parties.
    game_ridge: float = 2  # times the pooled ridge, which steadies the models of small coalitions
    game_axes: int = 32  # on which most of a sampled game is played
    game_factor: int = 8  # how many more coalitions are sampled where they are cheap


RULE = Rule()

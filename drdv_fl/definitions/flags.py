"""Every reason for which a party can be flagged.

A party that fails sends one of these codes and nothing else, so no exception text can leave it.
"""

from enum import StrEnum


class Flag(StrEnum):
    """A status code and its explanation in plain words."""

    reason: str

    def __new__(cls, code: str, reason: str = "") -> "Flag":
        flag = str.__new__(cls, code)
        flag._value_ = code  # how the `enum` documentation has `__new__` set a member's value
        flag.reason = reason
        return flag

    # The party declines.
    FAILED = "failed", "Its app raised an error or crashed. The cause is in the party's own log."
    NO_ROWS = "no-rows", "It has no rows."
    TOO_FEW_ROWS = "too-few-rows", "It has too few patients to send a summary that protects them."
    TOO_FEW_CASES = "too-few-cases", "So few of its labels differ from the rest that a summary would expose them."
    TOO_FEW_EVENTS = (
        "too-few-events",
        "Pay follows events, and it has none, or so few that a summary would expose those patients.",
    )
    NOT_FINITE = "not-finite", "Its data, gradients or summary hold NaN or infinite values."
    WRONG_SHAPE = "wrong-shape", "Its data or summary has the wrong shape."
    RANDOM_ROWS = (
        "random-rows",
        "Its rows change each time that they are read. It must hand over its data without random augmentation.",
    )
    BATCH_DEPENDENT = "batch-dependent", "Its rows depend on their batch. It must prepare each row on its own."
    BAD_LABELS = "bad-labels", "Its labels do not fit the model or the task."
    BAD_MODEL = "bad-model", "The model does not run on its rows, or gives no gradient."
    BAD_KEY = "bad-key", "Its key, its settings or its copy of the roster is missing, unreadable or does not match."
    WRONG_MODE = "wrong-mode", "The run is a rehearsal, and it has a key or did not pass rehearsal=True."
    WRONG_POLICY = "wrong-policy", "It holds no copy of the server's reward policy, so it has not agreed to it."
    DECLINED = "declined", "It chose not to send a summary."
    ROWS_CHANGED = (
        "rows-changed",
        "Its patients differ so little from those of an earlier summary that both would expose some.",
    )
    UNPINNED_WEIGHTS = "unpinned-weights", "The model's pretrained weights are not those that the roster pins."
    NOT_OPTED_IN = "not-opted-in", "It does not send summaries at the trained weights."

    # The server cannot use what came.
    NO_REPLY = "no-reply", "It did not answer in time."
    MALFORMED = "malformed", "Its reply is not a summary that this version can read."
    UNVERIFIED = "unverified", "Its reply is not signed by a member's key for this roster, period and policy."
    DUPLICATE = "duplicate", "More than one node answered under its name."
    MISMATCH = "mismatch", "Its model, secret, task or feature size differs from the other parties'."
    LATE = "late", "It joined after training began, and its summary could not be combined with the others."
    IMPOSSIBLE = "impossible", "No real set of rows can produce its summary."

    # The party is not scored, and the money that its amount of information would earn is held.
    CONSTANT_LABELS = "constant-labels", "All its labels are the same, so they carry nothing to learn."
    OUTLYING_INPUTS = "outlying-inputs", "Its features are far larger, or vary far less, than the median party's."
    OUTLYING_LABELS = "outlying-labels", "Its labels spread hundreds of times more, or less, than the median party's."
    CONTRARY_LABELS = "contrary-labels", "Its labels run against what the other parties' model predicts."
    DOUBTFUL_LABELS = "doubtful-labels", "Its labels agree with the shared model far less than the other parties' do."
    ONE_CLASS = "one-class", "Its summary holds one class only, so its labels cannot be checked."

    # The party is scored, and some or all of its pay is held.
    CLEAN_LABELS = "clean-labels", "Its labels are far easier to predict than the others', as a model's own would be."
    REPEATED_ROWS = "repeated-rows", "Its rows seem to be fewer patients, each repeated."
    OVERLAP = "overlap", "It shares rows with another party."
    NEVER_TRAINED = "never-trained", "It was asked to train and never did."
    OVER_AGREED = "over-agreed", "It brought more patients than the roster agrees for it."


# The only flags that a party may send about itself.
DECLINES = frozenset(
    {
        Flag.FAILED,
        Flag.NO_ROWS,
        Flag.TOO_FEW_ROWS,
        Flag.TOO_FEW_CASES,
        Flag.TOO_FEW_EVENTS,
        Flag.NOT_FINITE,
        Flag.WRONG_SHAPE,
        Flag.RANDOM_ROWS,
        Flag.BATCH_DEPENDENT,
        Flag.BAD_LABELS,
        Flag.BAD_MODEL,
        Flag.BAD_KEY,
        Flag.WRONG_MODE,
        Flag.WRONG_POLICY,
        Flag.DECLINED,
        Flag.ROWS_CHANGED,
        Flag.UNPINNED_WEIGHTS,
        Flag.NOT_OPTED_IN,
    }
)

# The party was not valued because something failed, so its data may well have worth. A party with too little data,
# or with spoiled data, does not count as absent.
ABSENCES = (DECLINES - {Flag.NO_ROWS, Flag.TOO_FEW_ROWS, Flag.TOO_FEW_CASES, Flag.TOO_FEW_EVENTS}) | {
    Flag.NO_REPLY,
    Flag.MALFORMED,
    Flag.UNVERIFIED,
    Flag.DUPLICATE,
    Flag.MISMATCH,
    Flag.LATE,
}

# The party has a share of the budget, and some or all of that money is held. Each flag has what the party can do.
REMEDIES = {
    Flag.CONSTANT_LABELS: "Check that the outcome's column was exported, and was not filled with a default.",
    Flag.OUTLYING_INPUTS: "Check the units and the codes for missing values, for a table with 'drdv-fl check'.",
    Flag.OUTLYING_LABELS: "Check that the outcome is in the same unit as at the other hospitals.",
    Flag.CONTRARY_LABELS: "Check that the outcome's codes mean the same as at the other hospitals.",
    Flag.DOUBTFUL_LABELS: "Check that each outcome is joined to the right patient, and is defined as elsewhere.",
    Flag.ONE_CLASS: "Check that patients with the other outcomes were exported too.",
    Flag.CLEAN_LABELS: "Check that no input gives the outcome away, and that no model wrote the labels.",
    Flag.REPEATED_ROWS: "Give each row its patient's id, and hand over the data without oversampling.",
    Flag.OVERLAP: "Agree with the other party which of the two brings the patients that both have.",
    Flag.NEVER_TRAINED: "Look in the node's log for the reason why it returned no trained weights.",
    Flag.OVER_AGREED: "Agree on the new number with the other members, and have the roster renewed.",
}
HOLDS = frozenset(REMEDIES)

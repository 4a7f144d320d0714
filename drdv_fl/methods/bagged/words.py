"""How reports and statements speak of this method."""

from drdv_fl.methods.words import Words

WORDS = Words(
    score_name="Data-OOB value",
    score_basis="plain Data-OOB values",
    score_basis_warning="",
    scatter_title="Predictable labels, and useful learners",
    scatter_caption=(
        "A party's Data-OOB value is how well the learners that never saw its rows predict their labels: 0 is chance, "
        "and 1 is perfect. Gain also grows with its number of patients."
    ),
    heat_map_caption="How well each row's learners predict each column's patients.",
    procedure=(
        "Each party fitted its own bagged model, sent its learners, sealed, to the others, and reported how well "
        "everyone's learners predict its patients (Data-OOB). No patient record left it, and there is no shared test "
        "set."
    ),
    gain="The party's part of the patients, times how much of their outcomes the learners that never saw them explain.",
    own_gain="How well models that never saw your patients predict their outcomes",
    limitation="Each party reports its own scores. What one can move by lying is limited, but is not nothing.",
)

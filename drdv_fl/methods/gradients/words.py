"""How reports and statements speak of this method."""

from drdv_fl.methods.words import Words

WORDS = Words(
    score_name="Deviation",
    score_basis="plain model deviation",
    score_basis_warning="Deviation also rewards data that harms the model.",
    scatter_title="Moving the model, and improving it",
    scatter_caption=(
        "Deviation is how far a party moves the shared model, for better or worse. Gain is how much it lowers the "
        "error. A party far to the right and below the line moves the model without helping."
    ),
    heat_map_caption="How much each row's data lowers the error on each column's patients.",
    procedure=(
        "Each party sent one summary of how the model responds to its rows. No patient record left it, and there is "
        "no shared test set: each party's data is judged on the patients of all."
    ),
    gain=(
        "How much its patients lower the model's error across the hospitals, with more weight on those that still "
        "have the most to gain."
    ),
    own_gain="How much they lowered the shared model's error across the hospitals",
    limitation="Scores come from a simple stand-in for the model, not from training it again.",
)

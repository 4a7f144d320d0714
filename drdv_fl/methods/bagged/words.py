"""How reports and statements speak of this method."""

from drdv_fl.methods.words import Words

WORDS = Words(score_name="Data-OOB value")

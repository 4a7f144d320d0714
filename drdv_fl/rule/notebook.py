"""How results look in a notebook."""

from collections.abc import Mapping
from html import escape
from typing import Any


def notebook_table(columns: Mapping[str, Mapping[str, Any]], caption: str) -> str:
    """HTML with a row for each party, from columns that map a party's name to its figure."""
    import pandas as pd  # only a notebook pays for this import

    return pd.DataFrame(dict(columns)).to_html(na_rep="", float_format="{:.4f}".format) + f"<p>{escape(caption)}</p>"

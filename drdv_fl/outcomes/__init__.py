"""The kinds of outcome, one module each, and `kinds`, which chooses among them.

An outcome answers four parts of the package, each through its own protocol.

| Who asks                          | Protocol                       | Chosen by                |
| --------------------------------- | ------------------------------ | ------------------------ |
| A site, as it reads its rows      | `protocols.LabelColumns`       | `kinds.columns_for`      |
| The server, as it admits a reply  | `protocols.ReplyLabels`        | `kinds.reply_labels`     |
| The payout rule                   | `outcome.Outcome`              | `kinds.outcome_for`      |
| `simulate` and `stress`           | `protocols.SimulatedLabels`    | `kinds.simulated_labels` |

Only the rule can tell two classes from many, since no site knows which classes the others hold. What the two have in
common is in `classes`. Survival keeps its part for simulations in `cox`. A label for each position has none, since no
table holds one, and is chosen at a site by `Grid`, since that depends on the model's output.
"""

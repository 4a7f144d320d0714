"""A ServerApp that relays the sealed forests, and drafts the payouts."""

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

import drdv_fl

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    config = context.run_config
    ledger = str(config["ledger"])
    strategy = drdv_fl.DataOOBStrategy(
        rewards=str(config["policy"]) or drdv_fl.RewardPolicy(str(config["budget"]), str(config["currency"])),
        roster=str(config["roster"]) or None,
        rehearsal=not config["roster"],
        seed=int(config["seed"]),
        period=str(config["period"]),
        out=str(config["out"]) or f"payouts-{context.run_id}",
        ledger=drdv_fl.Ledger(ledger, str(config["ledger-key"]) or None) if ledger else None,
        notes=["The hospitals are simulated: scikit-learn's breast cancer set was dealt to them at random."],
    )
    strategy.start(grid)

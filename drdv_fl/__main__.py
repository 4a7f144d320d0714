from drdv_fl.cli.main import app

app(prog_name="drdv-fl")

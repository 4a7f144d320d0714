import os
import re
import subprocess
import sys

import pandas as pd
import pytest

from tests import cases


@pytest.mark.slow
@pytest.mark.parametrize(
    ("example", "hospitals", "largest"), [("heart_hospitals", 4, "cleveland"), ("stroke_trial", 36, "UK")]
)
def test_shuffled_labels_cost_the_largest_site_its_payout(real_data, tmp_path, example, hospitals, largest):
    subprocess.run(
        [sys.executable, cases.ROOT / "examples" / f"{example}.py", real_data, "--out", tmp_path], check=True
    )
    honest, shuffled = cases.read_payouts(tmp_path / "honest"), cases.read_payouts(tmp_path / "shuffled")
    assert len(honest) == hospitals and max(honest, key=lambda name: int(honest[name]["rows"])) == largest
    assert float(shuffled[largest]["amount"]) < 0.15 * float(honest[largest]["amount"])


def output(example, *arguments):
    command = [sys.executable, cases.ROOT / "examples" / example, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_dropping_the_lowest_values_cleans_a_table():
    found, before, after = map(float, re.findall(r"([0-9.]+)%", output("clean_table.py")))
    assert found > 70 and after > before + 4


@pytest.mark.slow
def test_the_papers_experiments_run_and_the_selection_beats_chance(real_data, tmp_path):
    output("paper", real_data, "--out", tmp_path, "--sets", "rides")
    options = "--sets", "MNIST", "--trials", "1", "--learners", "kernel ridge"
    output("paper", real_data, "--out", tmp_path / "images", *options)
    for folder in (tmp_path, tmp_path / "images"):
        errors = pd.read_csv(folder / "keeping.csv").pivot_table("drge", ["learner", "kept"], "method")
        assert (errors.select_rows < errors.random).all() and (folder / "removal.png").exists()
    assert {"LAVA", "complexity gap", "DAVINZ"} < set(errors)
    assert errors.loc[("kernel ridge", 0.45), "cut deviation"] == pytest.approx(1.893, rel=0.05)  # the paper's


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("DRDV_MODELS"), reason="set DRDV_MODELS=1 to fetch models from Hugging Face")
@pytest.mark.parametrize(
    ("kind", "model"), [("images", "timm/resnet18.a1_in1k"), ("text", "sentence-transformers/all-MiniLM-L6-v2")]
)
def test_a_pretrained_model_finds_the_shuffled_labels_within_two_gigabytes(kind, model):
    try:
        pytest.importorskip("huggingface_hub").hf_hub_download(model, "model.safetensors")
    except OSError as error:
        pytest.skip(f"{model} cannot be fetched: {error}")
    text = output("pretrained.py", kind, "--rows", "60")
    assert float(re.search(r"shuffled +([0-9.]+)%", text)[1]) < 10
    assert int(re.search(r"([0-9,]+) MB", text)[1].replace(",", "")) < 2000

import json
import os
import random
import shutil
from pathlib import Path

import pytest
from support import ROOT, run


def data_of(model):
    rng = random.Random(0)
    if model == "funnel":
        effects, group = [rng.gauss(1, 0.1) for _ in range(85)], list(range(1, 86)) * 3
        return {"N": 255, "J": 85, "group": group, "y": [rng.gauss(effects[it - 1], 1) for it in group]}
    years = [rng.uniform(2000, 2010) for _ in range(200)]
    return {"N": 200, "year": years, "y": [rng.gauss((year - 2000) / 2, 1) for year in years]}


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """Gives the words that run a model of the gallery with its data. Each is compiled once, under `run --auto`."""
    folder = tmp_path_factory.mktemp("models")

    def words(model):
        program = folder / model
        if not program.exists():
            shutil.copy(ROOT / "examples" / "gallery" / f"{model}.stan", folder)
            Path(f"{program}.json").write_text(json.dumps(data_of(model)))
            make = ["make", "-C", os.environ["CMDSTAN"], "O=1", program]
            run("ppamltracer", "run", "--auto", "-o", f"{program}-made", "--", *make, timeout=900)
        return [str(program), "data", f"file={program}.json"]

    return words

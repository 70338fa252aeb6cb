import re
import subprocess

import pytest


# Each reference device has a memory of its own, as a GPU has.
@pytest.mark.parametrize(
    ("devices", "tolerance"), [("cpu:0,cpu:1", 0), ("reference:0,reference:1,reference:2", 1e-4)]
)
def test_the_custom_model_gives_one_devices_features_on_several(devices, tolerance):
    output = subprocess.check_output(["examples/custom_model", devices], text=True)
    assert output.splitlines()[:3] == [
        "22 of 34 constants kept",
        "early [7, 16, 8, 8]",
        "blocks.1:mean [7, 16]",
    ]
    rows = dict(re.findall(r"(\S+) took (\d+) rows", output))
    assert list(rows) == devices.split(",") and sum(map(int, rows.values())) == 7
    from_one, change, from_doubled = map(float, re.findall(r": (\S+)$", output, re.M))
    assert from_one <= tolerance and from_doubled <= tolerance and change > 0.1

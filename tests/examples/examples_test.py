import subprocess


def test_the_custom_model_prints_its_taps():
    result = subprocess.run(["examples/custom_model"], capture_output=True, text=True, check=True)
    assert result.stdout.splitlines() == [
        "early [5, 16, 8, 8]",
        "blocks.1:mean [5, 16]",
        "21 of 33 constants kept",
    ]

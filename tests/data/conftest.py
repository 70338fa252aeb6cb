from tests.data.pixels_harness import tool  # noqa: F401

"""Scripts that make the tests' reference files from PyTorch. docs/models.md has the commands."""

from tests.job.conftest import in_a_new_folder  # noqa: F401

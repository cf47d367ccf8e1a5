import pytest

# So that the shared assertions show their values.
pytest.register_assert_rewrite("tests.lab.verify", "tests.lab.plans")

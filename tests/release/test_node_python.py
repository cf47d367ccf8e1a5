"""The core on the oldest Python that a node may have."""

from tests.release.environments import inside

LEFT_OUT = (
    # They test the controller's side, with an ansible-core that needs a newer Python.
    "--ignore=tests/unit/test_docs.py",
    "--ignore=tests/unit/test_examples.py",
    # On 3.8, pip does not finish resolving the extra that CycloneDX's validator needs.
    "--deselect=tests/unit/seal/test_manifest.py::test_an_sbom_of_debs_is_valid",
    "--deselect=tests/unit/seal/test_manifest.py::test_an_sbom_of_rpms_is_valid",
)


def test_unit_tests_on_python_3_8():
    inside("node", "pytest", "-q", "-p", "no:cacheprovider", "tests/unit", *LEFT_OUT)

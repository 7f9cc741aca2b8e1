import hypothesis
import pytest
import torch

hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(autouse=True, scope="session")
def _isolate_compilation(tmp_path_factory):
    """Tests neither use the user's cache nor start compilers in the background."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILEWISE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("TILEWISE_JIT", "off")
        yield

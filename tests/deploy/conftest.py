import tempfile
from pathlib import Path

import pytest

from tests.deploy import images


def _open_folder():
    """pytest's own folders are closed to other users."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


folder = pytest.fixture(_open_folder, name="folder")
image_folder = pytest.fixture(_open_folder, name="image_folder", scope="package")


@pytest.fixture(scope="package")
def image(image_folder):
    return images.build("gateway", image_folder)


@pytest.fixture(scope="package")
def tiny_model(tmp_path_factory):
    from tests.local_engine.models import write_model  # torch is slow to load.

    return write_model(tmp_path_factory.mktemp("tiny"), max_position_embeddings=2048)

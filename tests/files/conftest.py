import pytest

from streamgda.files import text


@pytest.fixture
def save(tmp_path):
    def save(content, name="events"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_SIZE", 200)

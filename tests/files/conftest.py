import pytest

from streamgda.files import lines


@pytest.fixture
def save(tmp_path):
    def save(content, name="events"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_SIZE", 200)

import pytest

from transport_plugins.contract import Shown, TransportContract


class FolderUser:
    def __init__(self, folder):
        self.folder = folder

    def sees(self, prompt):
        file = self.folder / f"{prompt.id}.txt"
        if not file.exists():
            return None
        text = file.read_text("utf-8")
        return Shown(text, prompt.choices if text.startswith("Write to") else ())

    def picks(self, prompt, choice):
        self.answers(prompt, [choice])

    def answers(self, prompt, values):
        lines = (value if isinstance(value, str) else ", ".join(value) for value in values)
        (self.folder / f"{prompt.id}.answer").write_text("\n".join(lines), "utf-8")


class TestFolder(TransportContract):
    name = "folder"

    @pytest.fixture
    def settings(self, tmp_path):
        return {"path": str(tmp_path)}

    @pytest.fixture
    def person(self, tmp_path):
        return FolderUser(tmp_path)

import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import pytest

from bert_jax.errors import UserError
from bert_jax.system import hub

SMALL_MODEL = "google/bert_uncased_L-2_H-128_A-2"


@pytest.fixture
def use_hub_at(monkeypatch):
    """Sends the question "does this model exist?" to a local port."""

    def redirect(port):
        api = huggingface_hub.HfApi(endpoint=f"http://127.0.0.1:{port}", token=False)
        monkeypatch.setattr(huggingface_hub, "model_info", api.model_info)
        monkeypatch.setenv("no_proxy", "127.0.0.1")

    return redirect


@pytest.fixture
def silent_port(monkeypatch):
    monkeypatch.setattr(hub, "_TIMEOUT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


@pytest.fixture
def downloaded(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    try:
        return hub.local_folder(SMALL_MODEL, ["config.json"])
    except UserError as error:
        pytest.skip(str(error))


def test_a_folder_is_used_as_it_is(tmp_path):
    assert hub.local_folder(str(tmp_path), ["*.json"]) == tmp_path


def test_a_file_is_not_taken_for_a_folder():
    with pytest.raises(UserError, match="is a file"):
        hub.local_folder(__file__, [])


@pytest.mark.parametrize("path", ["./gone", "/gone", "~/gone", "a/b/c", "vocab.txt", "runs/gone"])
def test_a_missing_path_makes_no_network_call(path, tmp_path, monkeypatch):
    (tmp_path / "runs").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(hub, "_download")
    with pytest.raises(UserError, match="does not exist"):
        hub.local_folder(path, [])


def test_only_matching_files_are_downloaded(downloaded):
    assert [file.name for file in downloaded.iterdir()] == ["config.json"]


def test_an_earlier_download_serves_without_a_network(downloaded, use_hub_at, silent_port):
    use_hub_at(silent_port)
    assert hub.local_folder(SMALL_MODEL, ["config.json"]) == downloaded


def test_a_silent_network_gets_a_short_error(use_hub_at, silent_port):
    use_hub_at(silent_port)
    with pytest.raises(UserError, match="Check the network"):
        hub.local_folder("nobody/nothing", [])


def test_an_unknown_name_gets_a_short_error(use_hub_at):
    class NotFound(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), NotFound) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        use_hub_at(server.server_port)
        with pytest.raises(UserError, match="Check the spelling"):
            hub.local_folder("nobody/nothing", [])

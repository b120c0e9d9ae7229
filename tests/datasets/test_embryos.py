import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import find_peaks

import cytolabe as cyl


@pytest.fixture
def server(monkeypatch):
    """A loopback server that answers with `server.files[name]`, and lists what was asked."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            http.asked.append(self.path)
            body = http.files.get(Path(self.path).name)
            self.send_response(404 if body is None else 200)
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            self.wfile.write(body or b"")

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        http.files, http.asked, http.url = {}, [], f"http://127.0.0.1:{http.server_port}/"
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield http
        http.shutdown()


def test_fly_downloads_once_and_equals_the_conversions(server, real_data, fly, tmp_path):
    server.files = {path.name: path.read_bytes() for path in (real_data / "fly").iterdir()}
    cyl.datasets.fly_embryo(tmp_path / "new", base_url=server.url)
    adata, atlas = cyl.datasets.fly_embryo(tmp_path / "new", base_url=server.url)
    assert server.asked == [
        "/data/dge_raw.txt.gz",
        "/cv/cell_ids.csv",
        "/data/bdtnp.txt.gz",
        "/data/geometry.txt.gz",
    ]
    assert {"nan", "na", "beta'COP", "D", "d"} <= set(adata.var_names)
    assert (adata.X != fly[0].X).nnz == 0
    assert list(adata.obs_names) == list(fly[0].obs_names)
    assert list(atlas.var_names) == list(fly[1].var_names)
    np.testing.assert_array_equal(atlas.X, fly[1].X)
    np.testing.assert_array_equal(atlas.obsm["spatial"], fly[1].obsm["spatial"])


def test_a_wrong_download_is_not_kept(server, tmp_path):
    server.files = {"dge_raw.txt.gz": b"something else"}
    with pytest.raises(ValueError, match="SHA256"):
        cyl.datasets.fly_embryo(tmp_path, base_url=server.url)
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_failed_download_says_what_to_put_where(server, tmp_path):
    with pytest.raises(OSError, match=r"(?s)Put these files in.*geometry\.txt\.gz"):
        cyl.datasets.fly_embryo(tmp_path, base_url=server.url)


def test_a_changed_local_file_is_refused_and_left_alone(server, real_data, tmp_path):
    shutil.copy(real_data / "fly" / "dge_raw.txt.gz", tmp_path)
    (tmp_path / "cell_ids.csv").write_text("mine")
    with pytest.raises(ValueError, match=r"cell_ids\.csv is not the published file"):
        cyl.datasets.fly_embryo(tmp_path, base_url=server.url)
    assert (tmp_path / "cell_ids.csv").read_text() == "mine"
    assert not server.asked


def test_simulated_embryo_knows_its_truth():
    adata, atlas = cyl.datasets.simulated_embryo()
    np.testing.assert_array_equal(
        adata.obsm["true_position"], atlas[list(adata.obs["true_site"])].obsm["spatial"]
    )
    along = np.digitize(atlas.obsm["spatial"][:, 0], np.linspace(-190, 190, 60))
    profile = np.bincount(along, atlas[:, "pair_rule1"].X.ravel()) / np.bincount(along)
    assert len(find_peaks(profile, prominence=0.3)[0]) == 7
    truth = adata.varm["true_pattern"][0, atlas.obs_names.get_indexer(adata.obs["true_site"])]
    assert np.corrcoef(truth, adata.X[:, 0].toarray().ravel())[0, 1] > 0.6
    assert (adata.X != cyl.datasets.simulated_embryo()[0].X).nnz == 0

import io
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from pressglm import PressError, datasets
from pressglm.datasets import public


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder served on loopback in place of the public sources, and an empty data folder."""
    (site := tmp_path / "site").mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("PRESSGLM_DATA", str(tmp_path / "data"))
    for name in ("SURGERY_URL", "MNIST_URL"):
        monkeypatch.setattr(public, name, f"http://127.0.0.1:{server.server_port}/file")
    yield site / "file", tmp_path / "data"
    server.shutdown()
    server.server_close()


def made_up_arff(rows):
    kinds = ["{DGN3}", "numeric", "numeric", "{PRZ1}", *["{T,F}"] * 5, "{OC12}", *["{T,F}"] * 5]
    header = [f"@attribute a{i} {kind}" for i, kind in enumerate([*kinds, "numeric", "{T,F}"])]
    body = [f"DGN3,3,2,PRZ1,F,F,F,T,F,OC12,F,F,F,T,F,60,{'TF'[i >= 70]}" for i in range(rows)]
    return "\n".join(["@relation r", *header, "@data", *body])


def test_a_download_is_kept_and_used_again(served):
    source, _ = served
    source.write_text(made_up_arff(470))
    first = datasets.load_surgery()
    source.unlink()
    assert first.equals(datasets.load_surgery())
    assert first.iloc[0][["tumor_size", "performance", "smoking", "died"]].tolist() == [2, 1, 1, 1]


def test_mnist_downloads(served):
    images, buffer = np.full((70_000, 28, 28), 51, np.uint8), io.BytesIO()
    labels = np.arange(70_000) % 10
    parts = {"train": slice(60_000), "test": slice(60_000, None)}
    arrays = {
        f"{a}_{n}": v[cut] for a, v in (("x", images), ("y", labels)) for n, cut in parts.items()
    }
    np.savez_compressed(buffer, **arrays)
    served[0].write_bytes(buffer.getvalue())
    digits = datasets.load_mnist()
    assert digits.x_train.shape == (55_000, 784) and digits.x_test[0, 0] == np.float32(0.2)


@pytest.mark.parametrize("content", [None, "<html>Sign in</html>", made_up_arff(300)])
def test_a_failed_download_leaves_nothing_behind(served, content):
    source, folder = served
    if content:
        source.write_text(content)
    with pytest.raises(PressError, match="expected data" if content else "PRESSGLM_DATA"):
        datasets.load_surgery()
    assert not list(folder.iterdir())


def test_a_damaged_file_is_named(served):
    served[1].mkdir()
    (served[1] / "mnist.npz").write_text("x")
    with pytest.raises(PressError, match="mnist.npz is damaged"):
        datasets.load_mnist()


def test_surgery(surgery):
    assert surgery.shape == (470, 17)
    assert surgery[["died", "asthma", "infarction"]].sum().tolist() == [70, 2, 2]
    assert set(surgery.tumor_size) == {1, 2, 3, 4}


def test_mnist(mnist):
    assert mnist.y_train[:5].tolist() == [5, 0, 4, 1, 9] and mnist.x_train.max() == 1


def test_sets_from_r():
    assert datasets.load_titanic().survived.value_counts()["survived"] == 500
    assert datasets.load_iris().shape == (150, 5)

import numpy as np
import pandas as pd
import pooch
from scipy import sparse

import cytolabe as cyl
from cytolabe.datasets import _snare_cortex


def test_the_published_layout_is_read_as_nuclei_by_genes(tmp_path, monkeypatch):
    sparse.save_npz(tmp_path / "GxC1.npz", sparse.csr_matrix([[1, 0], [2, 3], [0, 4]]))
    (tmp_path / "genes.txt").write_text("Cux2\nRorb\nFoxp2\n")
    (tmp_path / "meta_c1.csv").write_text(
        ",Batch,Barcode,Ident,cluster (remapped)\n09A_CA,09A,CA,E3Rorb,L2/3\n09B_GT,09B,GT,Ast,Astro\n"
    )
    hashes = {name: pooch.file_hash(str(tmp_path / name)) for name in _snare_cortex._FILES}
    monkeypatch.setattr(_snare_cortex, "_FILES", hashes)
    adata = cyl.datasets.snare_cortex(tmp_path)
    counts = pd.DataFrame([[1, 2, 0], [0, 3, 4]], ["09A_CA", "09B_GT"], ["Cux2", "Rorb", "Foxp2"], np.float32)
    pd.testing.assert_frame_equal(adata.to_df(), counts)
    assert adata.obs.loc["09B_GT"].to_dict() == {"batch": "09B", "ident": "Ast", "cell_type": "Astro"}


def test_the_conversion_gives_the_published_counts_and_labels(real_data, monkeypatch):
    (real_data / "fusion" / "snare_cortex.h5mu").stat()  # without it, skip rather than download
    monkeypatch.setenv("CYTOLABE_DATA", str(real_data))
    adata = cyl.datasets.snare_cortex()
    assert adata.shape == (10309, 1677)
    assert list(adata.obs) == ["batch", "ident", "cell_type"]
    assert adata.to_df()["Plp1"].groupby(adata.obs["cell_type"], observed=True).mean().idxmax() == "Oligo"

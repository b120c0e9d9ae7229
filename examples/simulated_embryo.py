"""Map simulated cells onto their embryo, and draw genes that the atlas lacks."""

import cytolabe as cyl

adata, atlas = cyl.datasets.simulated_embryo()
cyl.tl.map_to_atlas(adata, atlas)  # prints how far the map can be trusted

projected = cyl.tl.project_genes(adata, atlas)
genes = ["gap21", "pair_rule11", "dv21", "gap22", "pair_rule12", "patch11"]
cyl.pl.virtual_embryo(projected, genes).savefig("simulated_embryo.png", dpi=150)
print("Wrote simulated_embryo.png")

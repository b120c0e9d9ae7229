"""AnnData and MuData in: names, assays, the atlas, and the encoder."""

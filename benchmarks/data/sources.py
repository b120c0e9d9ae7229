"""The published files that no loader of `cyl.datasets` fetches, each pinned by commit and SHA-256 hash."""

from dataclasses import dataclass
from pathlib import Path

from cytolabe.datasets._download import fetch

GITHUB = "https://raw.githubusercontent.com"


@dataclass(frozen=True)
class Published:
    """Files in one folder of a GitHub repository."""

    repository: str
    commit: str
    subfolder: str
    hashes: dict[str, str]

    def fetch(self, folder: Path) -> list[Path]:
        """Local copies of the files, kept under `downloads` in the data folder."""
        return self.save_in(folder / "downloads" / self.repository / self.subfolder)

    def save_in(self, target: Path) -> list[Path]:
        base_url = f"{GITHUB}/{self.repository}/{self.commit}/{self.subfolder}/"
        return fetch(self.repository, base_url, self.hashes, target)


TISSUE = Published(
    "sunericd/TISSUE",
    "ffc35998004ecf44eaf2aedf774c2f6a2292e7b9",
    "tests/data",
    {
        "scRNA_count.txt": "d77d0546fe15c26a5668525f4e3ebfedcfc35be7c83d24933dd4776e3d0916c3",
    },
)
GIOTTO = Published(
    "drieslab/spatial-datasets",
    "12a495fe6b2394a703f570615b3470d3b3d2bec8",
    "data/2018_osmFISH_SScortex/raw_data",
    {
        "osmFISH_SScortex_mouse_all_cells.loom": (
            "6153b56b300280e0cbd2eb45377eea4a5e85606bed739c96eb02feee5f53bc63"
        ),
    },
)
BASS = Published(
    "zhengli09/BASS-Analysis",
    "81dfe7353093823eed68f403d9c4033031b73de4",
    "data",
    {
        "starmap_mpfc.RData": "6766a908c810b344ef5c26f91143c29f981c78b39b12a6db71d1d2f44df9fdd5",
    },
)
CARDSPA = Published(
    "YMa-lab/CARDspa",
    "287e85fbc3f2ee59b81225f9fa1f46e98362acd5",
    "data",
    {
        "sc_count.rda": "b35d43a01445f063d829107abd46dd55468dc76137cbc93e91e50003ea0179aa",
    },
)
CARD = Published(
    "YMa-lab/CARD",
    "2d64b91abb5cdd0c7f576b1c5d4727c84e7c93a0",
    "data",
    {
        "sc_meta.RData": "6416e380073c8426be602084eb8849612479860832b23092fd5c49c0938b1d33",
        "spatial_count.RData": "9195f4ddb6b29e6638d6e5d424c487c2d480edd09a331d9ea209562fc8a20bc2",
        "spatial_location.RData": "e5fc5387c3c599f474ae26c8dac9bb5033926dd32cbb7a75c50d437a47413001",
    },
)
REDECONVE = Published(
    "ZxZhou4150/Redeconve",
    "ca93f112053dd25e5c7c6eb630199034fd116af3",
    "data",
    {
        "basic.rda": "fad973f2f2c4dd19112efead65d8535ff8c169ef11cd5e426b1ce1ec3073fb5f",
    },
)
SPACEXR_PREOPTIC = Published(
    "dmcable/spacexr",
    "744153c633da7ff70d0988308a160633fcf44af7",
    "inst/extdata/Reference/Merfish_Ref",
    {
        "counts.csv": "a49e97501ea245038c754b395cf1793985d8bab6a3ae85a62f465538d188ee88",
        "cell_types.csv": "6529b3ba4b3da4c3353499d5fdf8a4da0ea67ab95e85cb2bb472f903707c08ec",
    },
)
SPACEXR_HIPPOCAMPUS = Published(
    "dmcable/spacexr",
    "744153c633da7ff70d0988308a160633fcf44af7",
    "inst/extdata/Reference/Visium_Ref",
    {
        "counts.csv": "26f50a48cf105d7ec6974049e1e352f3724bb10c526f15328ca6b2ec9bc54622",
        "cell_types.csv": "e39a114c970911ceebdf18c0551e9d3f5d09bd8535c2be90019a71c5fa0398f6",
    },
)
SPACEXR_VISIUM = Published(
    "dmcable/spacexr",
    "744153c633da7ff70d0988308a160633fcf44af7",
    "inst/extdata/SpatialRNA/VisiumVignette",
    {
        "counts.csv": "fdcd409386b830d7bca72ac5ef9ada6358e83394bde60c2acc509d0328778f0e",
        "coords.csv": "65d95110750dcaaeb9d2182c52d7f8bf245b15badf9255e47dbf93a54b3bd0c6",
    },
)
BULK2SPACE = Published(
    "ZJUFanLab/bulk2space",
    "a956f7514206ec80eb5b7a3125455fe970ba0190",
    "tutorial/data/example_data/demo2",
    {
        "demo2_st_data.csv": "4d562fb0d813f82956276d140477e1cf1d60bf38fd0a15eacac26add510fe8a2",
        "demo2_st_meta.csv": "ffbbb530596febffbcc3b7510bbcbda086bc1eddbcd1e9331d3acd8b7901a79f",
    },
)
MERINGUE = Published(
    "JEFworks-Lab/MERINGUE",
    "ca9e2ccabd95680d9ca0b323a8a507c038f2ea13",
    "data",
    {
        "mOB.rda": "45fc51784fbdd38ce96aeb6928fe052d69f3c7d4bb4e9a41ca1245d04cbbb3cb",
    },
)
SPATIAL_BENCHMARKING = Published(
    "QuKunLab/SpatialBenchmarking",
    "3586b9d81c479f939aa40adedfe1c95c5b496bcb",
    "FigureData/Figure4/Dataset10_STARmap/Simulated_STARmap",
    {
        "combined_spatial_count.txt": "aa48194668e86b39ba8ca31e15556496515ddcf418b7b5358fea77e854622339",
        "combined_Locations.txt": "565347e8720793f26772a76e2195155af271969adb0a54ad2011f139cb5810d3",
        "combined_spot_clusters.txt": "e6fd785662134bce1444b0ebf4cd081c7094b72b750fa50fc2869f0a41345fd8",
    },
)
SCANPY_COUNTS = Published(
    "scverse/scanpy",
    "fabadb9412c0d1cd9df9d9c2e95ac266d564ee18",
    "tests/_data/visium_data/1.0.0",
    {
        "filtered_feature_bc_matrix.h5": "9b6cb386df8327ea7aec1d3ea87c73bac766dbf9b03003d70154c024c61f855a",
    },
)
SCANPY_IMAGES = Published(
    "scverse/scanpy",
    "fabadb9412c0d1cd9df9d9c2e95ac266d564ee18",
    "tests/_data/visium_data/1.0.0/spatial",
    {
        "scalefactors_json.json": "569586afb623a0aa90aaa7997894d954ea4242e5796e9fedfed4826f6be349dc",
        "tissue_hires_image.png": "2647a9d1ac01e4269b669cc183dd0b4d0ea5c69c2de97b6c02d19d53002cc01e",
        "tissue_lowres_image.png": "7069e504911a86c16aac826194fd28a3a0883d05e7ccb84b72781635c676891d",
        "tissue_positions_list.csv": "c0703fb655e1ba42b4ad355284311635de035b947820886f41e3c4c62873d5aa",
    },
)
DREAM = Published(
    "dream-sctc/Data",
    "7710e8ff2168e0d0ee0578cecfa90deb23c80699",
    "drosophila_data/data",
    {
        "binarized_bdtnp.csv.gz": "3075604776e2983ebc6774da8b7412f055be141294d3b8e89585b6a5f4dbc5f5",
    },
)
M3 = Published(
    "PYangLab/M3",
    "a7c71c18bb5920691db40e418d4e79acba409a8a",
    "src/m3/datasets/_data",
    {
        "liu_demo.h5ad": "998bac96dfa205e7d4e06faced7de5945bc87ef83028d170fff77ef2d6a4cc77",
    },
)
BREMSC = Published(
    "tarot0410/BREMSC",
    "d5b89c26c9b25f3df3ebdcec2372ba108a100638",
    "data/RealData/InHouse",
    {
        "RNA.rds": "a6ce2f19771369652059352dd114a14964fc43841497b908fd13b083a9ad11a6",
        "Protein.rds": "ac3bb77a71a172dc79361fc2f154c223f13e009544c6bedf2fe2635773606757",
        "truth_InHouse.csv": "a12825dc73ba9dbd11bc5a347feb97ebf9ad0179c0299de3c3ca4f90acbd3616",
    },
)
SCMOMAT = Published(
    "PeterZZQ/scMoMaT",
    "dbd954de4b1be415cdea543baf2856df0fda6992",
    "data/real/MOp_5batches",
    {
        "RxC1.npz": "59d6f46dc4e908194bfc859b7773bc666d96ab74d9386b0a8f92d6b29dfcacf7",
        "regions.txt": "d77319b1ad8a51af2c97ffa5d23d5458e95356b1926e9ae4e0ab821cc7e492a3",
    },
)
SCMNC = Published(
    "daifengwanglab/scMNC",
    "ae9e39b5abe2ff0c85e3c986689c22c0ab6b2c3d",
    "mouse_motor_cortex/data",
    {
        "motor_data_filtered.rda": "33a009f955dc7152d3283158ed38095cf88fa8c1a3f25693d103b35ae168f69c",
    },
)
MINI_ATLAS = Published(
    "berenslab/mini-atlas",
    "3bf98a524b8e48aa8647e1b9ae8f2351d9c712c9",
    "data",
    {
        "m1_patchseq_meta_data.csv": "5c47ec8c5437bba95d4b75dd66896e33aa67dce294621982a466ad23abcf63d4",
        "m1_patchseq_ephys_features.csv": "32825f3837d7ce1144aa1521b23122a5df0da961a92021e12766e9cbec4998e6",
        "m1_patchseq_morph_features.csv": "9dfe875dd486428991005e956cfb7e4dc2b0b524af9cd5f61a79ec3af4f26686",
    },
)
SPAMOSAIC = Published(
    "JinmiaoChenLab/SpaMosaic",
    "4a6fe70ee06a47a7d355fbe7518bc93236cfe1fc",
    "reproduce/imputation_examples/cache",
    {
        "ad4_rna_inp.npy": "c5c5209d6841493e4e7e41f55fe2ecdd454e44ab75c4d636bcf864eaef35fa81",
        "ad4_atac_inp.npy": "9221e8d373bff109410dd98908c74c9e07068e877696aa0e8032b4838c902b1f",
    },
)
P22_CLUSTERS = Published(
    "di-0579/Spatial_epigenome-transcriptome_co-sequencing",
    "e8750d04733ed67b99fd8caad85742cf11f8ab32",
    "Data_visualization/clusters_information",
    {
        "P22mousebrain_ATAC_clusters.csv": "828f223ad8f935d8c3262489054c28b6392779147087711e5aa59f67a072671d",
    },
)
MIXOMICS = Published(
    "mixOmicsTeam/mixOmics",
    "d732983ad52fdd7fb2496a7ca8ac1bec501a63ab",
    "data",
    {
        "breast.TCGA.rda": "0812db063ceee018470b59249a27289e8231909b9ec858c9b3e8fc9ead67af48",
    },
)
DSB = Published(
    "niaid/dsb",
    "aab21279fe8f96ab480cc27503716410ecca1310",
    "data",
    {
        "raw_pbmc_mtx_example_87ab_citeseq_Tsang.rda": (
            "4f100221434d04a195f963a8cd879d6d6ead1c3406a496ec66a25a9edac73c40"
        ),
        "raw_emptydrop_mtx_example_87ab_citeseq_Tsang.rda": (
            "716bec76ffb6e3a607aa5b430e4a7f054abaf51d420a6cdc064f8d28d8d8a3ff"
        ),
    },
)

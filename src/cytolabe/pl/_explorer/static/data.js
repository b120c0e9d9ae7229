// What the page was written with: the genes, the annotations, the tissue and the colours.

import { Matrix } from "explorer/matrix.js";
import { pearson } from "explorer/numbers.js";
import { readFloats, readPart } from "explorer/parts.js";

const contents = await (await readPart("contents")).json();

export const { file, genes, annotations, opening, tissue, palette } = contents;
export const nSites = tissue.names.length;
export const predicted = await Matrix.read(contents.predicted, nSites);
export const measured = contents.measured && (await Matrix.read(contents.measured, nSites));
for (const [name, part] of Object.entries(tissue.arrays)) tissue[name] = await readFloats(part);

export const noun = genes.areTypes ? "cell type" : "gene";
export const isMeasured = (gene) => genes.measuredRow[gene] >= 0;

// A gene's predicted and measured patterns, and their correlation.
export async function readGene(gene) {
  const read = async (matrix, row) => ({ ...matrix.scale(row), values: await matrix.gene(row) });
  const [prediction, truth] = await Promise.all([
    read(predicted, gene),
    isMeasured(gene) ? read(measured, genes.measuredRow[gene]) : null,
  ]);
  const r = truth && pearson(prediction.values, truth.values);
  return { gene, name: genes.names[gene], predicted: prediction, measured: truth, r };
}

// Genes x sites, as packing.py packed them. A block of genes is unpacked when it is first needed.

import { clamp, dot } from "explorer/numbers.js";
import { readIntegers } from "explorer/parts.js";

export class Matrix {
  #packed;
  #basis;
  #nSites;
  #unpacked = new Map();

  static async read(packed, nSites) {
    const matrix = new Matrix();
    const whole = await readIntegers(packed.basis, packed.units.length * nSites);
    matrix.#basis = packed.units.map((unit, k) =>
      new Float32Array(whole.subarray(k * nSites, (k + 1) * nSites)).map((value) => value * unit),
    );
    matrix.#packed = packed;
    matrix.#nSites = nSites;
    return matrix;
  }

  // Whether the values were counts, scaled to one total and logged.
  get isNormalized() {
    return this.#packed.isNormalized;
  }

  // The ends of the gene's colour scale, its mean, and the step that its values are rounded to.
  scale(gene) {
    const { palest, darkest, mean, step } = this.#packed;
    return { low: palest[gene], high: darkest[gene], mean: mean[gene], step: step[gene] };
  }

  // One gene at every site; NaN where it is missing.
  async gene(gene) {
    const block = await this.#unpack(this.#packed.blocks.findLast(({ start }) => start <= gene));
    const row = gene - block.start;
    const first = row * this.#nSites;
    const steps = new Float64Array(block.rest.subarray(first, first + this.#nSites));
    this.#basis.forEach((pattern, k) => {
      const weight = block.weights[k * block.count + row];
      if (weight) for (let site = 0; site < steps.length; site++) steps[site] += weight * pattern[site];
    });
    return steps.map((value, site) => (block.missing?.[first + site] ? NaN : this.#value(gene, value)));
  }

  // Every gene at one site.
  site(site, signal) {
    const shared = this.#basis.map((pattern) => pattern[site]);
    return this.#scan(shared, signal, (gene, steps, { rest, missing }, first) =>
      missing?.[first + site] ? NaN : this.#value(gene, steps + rest[first + site]),
    );
  }

  // Pearson's r of every gene with one of them, over the supported sites; 0 where there is none.
  async correlations(gene, supported, signal) {
    const { spread, step } = this.#packed;
    const values = (await this.gene(gene)).map((value, site) => (supported[site] ? value : 0));
    const count = dot(supported, supported);
    const mean = dot(values, supported) / count;
    const probe = values.map((value, site) => (supported[site] * (value - mean)) / (count * spread[gene]));
    const shared = this.#basis.map((pattern) => dot(probe, pattern));
    return this.#scan(shared, signal, (other, sum, { rest }, first) => {
      if (!spread[gene] || !spread[other]) return 0;
      for (let site = 0; site < probe.length; site++) sum += probe[site] * rest[first + site];
      return clamp((sum * step[other]) / spread[other], -1, 1);
    });
  }

  // A linear function of every gene. `shared` is its value for each pattern, and `finish` adds the rest.
  async #scan(shared, signal, finish) {
    const results = new Float64Array(this.#packed.low.length);
    let rested = performance.now();
    for (const packed of this.#packed.blocks) {
      const block = await this.#unpack(packed);
      if (performance.now() - rested > 8) {
        await new Promise((resolve) => setTimeout(resolve));
        rested = performance.now();
      }
      signal?.throwIfAborted();
      for (let row = 0; row < block.count; row++) {
        let sum = 0;
        for (let k = 0; k < shared.length; k++) sum += shared[k] * block.weights[k * block.count + row];
        results[block.start + row] = finish(block.start + row, sum, block, row * this.#nSites);
      }
    }
    return results;
  }

  #value(gene, steps) {
    const { low, step, lowest, highest } = this.#packed;
    return clamp(low[gene] + step[gene] * steps, lowest[gene], highest[gene]);
  }

  #unpack(block) {
    if (!this.#unpacked.has(block)) {
      const parts = Promise.all([
        readIntegers(block.weights, block.count * this.#basis.length),
        readIntegers(block.rest, block.count * this.#nSites),
        block.missing && readIntegers(block.missing, block.count * this.#nSites),
      ]);
      this.#unpacked.set(
        block,
        parts.then(([weights, rest, missing]) => ({ ...block, weights, rest, missing })),
      );
    }
    return this.#unpacked.get(block);
  }
}

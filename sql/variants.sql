SELECT site, chrom, pos, bin, id, ref, alt, qual, "filter", ancestral FROM sites

SELECT site, chrom, pos, bin, ploidy, planes, missing, absent, unphased FROM sites

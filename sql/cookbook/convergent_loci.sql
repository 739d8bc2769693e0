-- Significant loci at which populations were swept by different haplotypes.
SELECT locus, s.chrom, s.peak_pos, s.q_value, haplotypes, nearest_gene
FROM sharing AS s
JOIN loci AS l ON l.rank = s.locus AND l.run = s.run
WHERE s.run = 'default' AND pattern = 'convergent' AND s.q_value <= 0.05
ORDER BY locus

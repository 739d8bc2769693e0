-- Which populations share one locus, and on which haplotype.
-- $locus = 1: its rank
SELECT population, status, haplotype, frequency, diversity_lost
FROM sharing_populations
WHERE run = 'default' AND locus = $locus
ORDER BY haplotype NULLS LAST, frequency DESC NULLS LAST, population

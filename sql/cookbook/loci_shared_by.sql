-- Significant loci swept in every one of a set of populations, with how many haplotypes they carry and how many others are swept.
-- $populations: the set, such as CEU,GBR
SELECT locus, chrom, peak_pos, q_value,
    count(DISTINCT CASE WHEN chosen THEN haplotype END) AS haplotypes,
    count(*) FILTER (WHERE NOT chosen AND status = 'swept') AS others_swept,
    count(*) FILTER (WHERE NOT chosen AND status = 'unclear') AS others_unclear
FROM (SELECT *, array_has($populations, population) AS chosen FROM sharing_populations WHERE run = 'default' AND q_value <= 0.05)
GROUP BY locus, chrom, peak_pos, q_value
HAVING count(*) FILTER (WHERE chosen AND status = 'swept') = cardinality(array_distinct($populations))
ORDER BY locus

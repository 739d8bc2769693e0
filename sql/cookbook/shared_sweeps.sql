-- Regions swept in every one of a set of populations.
-- $populations: the set, such as CEU,GBR
WITH shared AS (
    SELECT chrom, bin, min(p_sweep) AS p_sweep
    FROM sweep_segments
    WHERE swept AND array_has($populations, population)
    GROUP BY chrom, bin
    HAVING count(*) = cardinality(array_distinct($populations))
)
SELECT chrom, min(bin) * 10000 + 1 AS start_pos, max(bin) * 10000 + 10000 AS end_pos, max(p_sweep) AS p_sweep
-- Neighbouring segments have the same difference between their bin and their row.
FROM (SELECT *, bin - CAST(row_number() OVER (PARTITION BY chrom ORDER BY bin) AS BIGINT) AS region FROM shared)
GROUP BY chrom, region
ORDER BY chrom_order(chrom), start_pos

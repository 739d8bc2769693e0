-- Regions swept in every one of a set of populations, and in none of the others that were classified there.
-- $populations: the set, such as CEU or CEU,GBR
WITH private AS (
    SELECT chrom, bin, min(p_sweep) FILTER (WHERE chosen) AS p_sweep, max(p_sweep) FILTER (WHERE NOT chosen) AS p_sweep_elsewhere
    FROM (SELECT *, array_has($populations, population) AS chosen FROM sweep_segments)
    GROUP BY chrom, bin
    HAVING count(*) FILTER (WHERE chosen AND swept) = cardinality(array_distinct($populations))
        AND NOT bool_or(swept) FILTER (WHERE NOT chosen)
)
SELECT chrom, min(bin) * 10000 + 1 AS start_pos, max(bin) * 10000 + 10000 AS end_pos, max(p_sweep) AS p_sweep,
    max(p_sweep_elsewhere) AS p_sweep_elsewhere
-- Neighbouring segments have the same difference between their bin and their row.
FROM (SELECT *, bin - CAST(row_number() OVER (PARTITION BY chrom ORDER BY bin) AS BIGINT) AS region FROM private)
GROUP BY chrom, region
ORDER BY chrom_order(chrom), start_pos

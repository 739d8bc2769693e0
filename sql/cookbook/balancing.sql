-- Windows with unusually deep genealogies, as under balancing selection, and their sites of unusually low FST.
WITH deep AS (
    SELECT chrom, bin, count(*) AS populations, max(score) AS tsel_score
    FROM tsel WHERE run = 'default' AND outlier AND direction = 'deep' GROUP BY chrom, bin
),
low AS (
    SELECT chrom, bin, count(*) AS sites FROM fst WHERE run = 'default' AND outlier = 'low' GROUP BY chrom, bin
)
SELECT chrom, bin * 10000 + 1 AS start_pos, bin * 10000 + 10000 AS end_pos, populations, tsel_score,
    coalesce(sites, 0) AS low_fst_sites
FROM deep LEFT JOIN low USING (chrom, bin)
ORDER BY populations DESC, tsel_score DESC, chrom, start_pos

-- Each chromosome's FST as a ratio of sums, and its share of high outliers, in the genome's order.
SELECT chrom, count(fst) AS sites, sum(numerator) / sum(denominator) AS fst,
    CAST(count(*) FILTER (WHERE outlier = 'high') AS DOUBLE) / nullif(count(fst), 0) AS high_share
FROM fst
WHERE run = 'default'
GROUP BY chrom
ORDER BY chrom_order(chrom)

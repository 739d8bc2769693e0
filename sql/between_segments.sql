-- What the comparisons of populations say of each segment. `evidence` and `candidates` are built on it.
WITH maxima AS (
    SELECT chrom, bin, max(fst) AS fst, max(CASE WHEN outlier = 'high' THEN fst END) AS outlying_fst,
        CAST(NULL AS DOUBLE) AS log10_bf, CAST(NULL AS DOUBLE) AS xtx
    FROM fst WHERE run = 'default' GROUP BY chrom, bin
    UNION ALL
    SELECT chrom, bin, NULL AS fst, NULL AS outlying_fst, max(log10_bf) AS log10_bf, NULL AS xtx
    FROM bayes_factors WHERE run = 'default' GROUP BY chrom, bin
    UNION ALL
    SELECT chrom, bin, NULL AS fst, NULL AS outlying_fst, NULL AS log10_bf, max(xtx) AS xtx
    FROM xtx WHERE run = 'default' GROUP BY chrom, bin
),
segments AS (
    SELECT chrom, bin, max(fst) AS max_fst, max(outlying_fst) IS NOT NULL AS fst_outlier,
        max(log10_bf) AS max_log10_bf, max(xtx) AS max_xtx
    FROM maxima
    GROUP BY chrom, bin
)
SELECT *,
    CASE WHEN max_fst IS NOT NULL
        THEN cume_dist() OVER (PARTITION BY max_fst IS NULL ORDER BY max_fst DESC) END AS max_fst_rank,
    CASE WHEN max_log10_bf IS NOT NULL
        THEN cume_dist() OVER (PARTITION BY max_log10_bf IS NULL ORDER BY max_log10_bf DESC) END AS max_log10_bf_rank,
    CASE WHEN max_xtx IS NOT NULL
        THEN cume_dist() OVER (PARTITION BY max_xtx IS NULL ORDER BY max_xtx DESC) END AS max_xtx_rank
FROM segments

-- What the classifier and TSel say of each population's segments. `evidence` and `candidates` are built on it.
WITH classified AS (
    SELECT population, chrom, bin,
        max(p_sweep) AS p_sweep,
        max(log_odds) AS log_odds,
        best(class, log_odds, pos) AS sweep_class,
        best(pos, log_odds, pos) AS sweep_pos
    FROM sweeps
    WHERE run = 'default'
    GROUP BY population, chrom, bin
),
ranked AS (
    SELECT *, CASE WHEN log_odds IS NOT NULL THEN cume_dist() OVER (PARTITION BY population ORDER BY log_odds DESC) END AS p_sweep_rank
    FROM classified
),
scored AS (
    SELECT * FROM tsel WHERE run = 'default'
)
SELECT
    coalesce(s.population, t.population) AS population,
    coalesce(s.chrom, t.chrom) AS chrom,
    coalesce(s.bin, t.bin) AS bin,
    p_sweep, log_odds, sweep_class, sweep_pos, p_sweep_rank,
    score AS tsel_score, p_rank AS tsel_score_rank, outlier AS tsel_outlier, direction, level
FROM ranked AS s
FULL JOIN scored AS t ON s.population = t.population AND s.chrom = t.chrom AND s.bin = t.bin

-- Regions of flagged segments, ranked: `candidates` without the genes. docs/candidates.md explains the rule.
-- A method's strength in a segment is -log10 of its rank there, and null where it does not flag the segment.
WITH within_flags AS (
    SELECT *,
        CASE WHEN sweep_class IN ('hard', 'soft') THEN -log10(p_sweep_rank) END AS sweeps,
        CASE WHEN sweep_class IN ('hard', 'soft') THEN exp(least(log_odds, 600)) END AS odds,
        CASE WHEN tsel_outlier THEN -log10(tsel_score_rank) END AS tsel
    FROM (SELECT *, CAST(row_number() OVER (PARTITION BY population, chrom ORDER BY bin) AS BIGINT) AS scanned FROM within_segments)
    WHERE sweep_class IN ('hard', 'soft') OR tsel_outlier
),
-- Flagged segments form one region across five scanned segments. A sweep can leave a long stretch with no SNP to scan,
-- so those do not count, up to 500 kb.
within_starts AS (
    SELECT *,
        CASE WHEN scanned - lag(scanned) OVER (PARTITION BY population, chrom ORDER BY bin) <= 6
            AND bin - lag(bin) OVER (PARTITION BY population, chrom ORDER BY bin) <= 51 THEN 0 ELSE 1 END AS starts
    FROM within_flags
),
within_regions AS (
    SELECT population, chrom, min(bin) AS first_bin, max(bin) AS last_bin, max(sweeps) AS sweeps, max(tsel) AS tsel,
        -- The mean of the segments' best SNPs, weighted by their odds of a sweep; or else the most extreme genealogy,
        -- since TSel's score peaks on a sweep's shoulders.
        coalesce(
            CAST(round(sum(odds * sweep_pos) / sum(odds)) AS BIGINT),
            first_value(bin * 10000 + 5000 ORDER BY CASE WHEN direction = 'shallow' THEN level END NULLS LAST, level DESC, bin)
        ) AS peak_pos
    FROM (SELECT *, sum(starts) OVER (PARTITION BY population, chrom ORDER BY bin) AS region FROM within_starts)
    GROUP BY population, chrom, region
),
covered AS (
    SELECT r.*, level
    FROM (SELECT population, chrom, first_bin, last_bin, sweeps, tsel, peak_pos, unnest(generate_series(first_bin, last_bin)) AS bin FROM within_regions) AS r
    LEFT JOIN tsel AS t ON t.population = r.population AND t.chrom = r.chrom AND t.bin = r.bin AND run = 'default'
),
-- The top 1%; or, where there are too few segments or too many ties for that, the best if they are in the top quarter.
cutoffs AS (
    SELECT *,
        greatest(0.01, least(min(max_fst_rank) OVER (), 0.25)) AS fst_cutoff,
        greatest(0.01, least(min(max_xtx_rank) OVER (), 0.25)) AS xtx_cutoff,
        greatest(0.01, least(min(max_log10_bf_rank) OVER (), 0.25)) AS env_cutoff
    FROM between_segments
),
between_flags AS (
    SELECT * FROM (
        SELECT chrom, bin,
            CASE WHEN max_fst_rank <= fst_cutoff AND fst_outlier THEN -log10(max_fst_rank) END AS fst,
            CASE WHEN max_xtx_rank <= xtx_cutoff THEN -log10(max_xtx_rank) END AS xtx,
            CASE WHEN max_log10_bf_rank <= env_cutoff AND max_log10_bf >= 1 THEN -log10(max_log10_bf_rank) END AS env
        FROM cutoffs
    )
    WHERE coalesce(fst, xtx, env) IS NOT NULL
),
-- One pass serves both kinds of region: a between-population flag joins every region that covers it, or stands alone.
flags AS (
    SELECT population, coalesce(c.chrom, b.chrom) AS chrom, coalesce(c.bin, b.bin) AS bin,
        first_bin, last_bin, sweeps, tsel, peak_pos, level, fst, xtx, env
    FROM covered AS c
    FULL JOIN between_flags AS b ON c.chrom = b.chrom AND c.bin = b.bin
),
starts AS (
    SELECT *,
        CASE
            WHEN population IS NOT NULL THEN CAST(bin = first_bin AS INT)
            WHEN chrom <> 'unplaced' AND bin - lag(bin) OVER (PARTITION BY population, chrom ORDER BY bin) <= 6 THEN 0
            ELSE 1
        END AS starts
    FROM flags
),
regions AS (
    SELECT population, chrom, min(bin) AS first_bin, max(bin) AS last_bin, max(peak_pos) AS peak_pos,
        first_value(bin ORDER BY coalesce(fst, 0) + coalesce(xtx, 0) + coalesce(env, 0) DESC, bin) AS peak_bin,
        first_value(CASE WHEN level IS NOT NULL THEN bin * 10000 + 5000 END ORDER BY level NULLS LAST, bin) AS lowest_time_pos,
        max(sweeps) AS sweeps, max(tsel) AS tsel, max(fst) AS fst, max(xtx) AS xtx, max(env) AS env
    FROM (SELECT *, sum(starts) OVER (PARTITION BY population, chrom ORDER BY bin) AS region FROM starts)
    GROUP BY population, chrom, region
),
site_values AS (
    SELECT chrom, bin, pos, 'fst' AS method, fst AS value FROM fst WHERE run = 'default' AND outlier = 'high'
    UNION ALL
    SELECT chrom, bin, pos, 'xtx' AS method, xtx AS value FROM xtx WHERE run = 'default' AND xtx IS NOT NULL
    UNION ALL
    SELECT chrom, bin, pos, 'env' AS method, log10_bf AS value FROM bayes_factors WHERE run = 'default' AND log10_bf >= 1
),
scored AS (
    SELECT population, r.chrom,
        CASE WHEN r.chrom = 'unplaced' THEN first_bin + 1 ELSE first_bin * 10000 + 1 END AS start_pos,
        CASE WHEN r.chrom = 'unplaced' THEN last_bin + 1 ELSE last_bin * 10000 + 10000 END AS end_pos,
        coalesce(peak_pos, pos, peak_bin * 10000 + 5000) AS peak_pos,
        lowest_time_pos,
        concat_ws(',',
            CASE WHEN sweeps IS NOT NULL THEN 'sweeps' END, CASE WHEN tsel IS NOT NULL THEN 'tsel' END,
            CASE WHEN fst IS NOT NULL THEN 'fst' END, CASE WHEN xtx IS NOT NULL THEN 'xtx' END,
            CASE WHEN env IS NOT NULL THEN 'env' END) AS methods,
        -- The three comparisons read the same counts, so the strongest counts in full and the others by half.
        coalesce(sweeps, 0) + coalesce(tsel, 0)
            + (coalesce(fst, 0) + coalesce(xtx, 0) + coalesce(env, 0) + coalesce(greatest(fst, xtx, env), 0)) / 2 AS score,
        row_number() OVER (PARTITION BY population, r.chrom, first_bin ORDER BY value DESC, pos) AS choice
    FROM regions AS r
    -- A region of no population peaks at its strongest method's best site, in its strongest segment.
    LEFT JOIN site_values AS v ON v.chrom = r.chrom AND v.bin = r.peak_bin
        AND v.method = CASE greatest(fst, xtx, env) WHEN env THEN 'env' WHEN xtx THEN 'xtx' ELSE 'fst' END
)
SELECT CAST(row_number() OVER (ORDER BY score DESC, chrom, start_pos, population) AS BIGINT) AS rank,
    population, chrom, start_pos, end_pos, peak_pos, methods, score, lowest_time_pos
FROM scored
WHERE choice = 1

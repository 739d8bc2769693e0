WITH between_each AS (
    SELECT population, between_segments.* FROM populations CROSS JOIN between_segments
),
joined AS (
    SELECT
        coalesce(w.population, b.population) AS population,
        coalesce(w.chrom, b.chrom) AS chrom,
        coalesce(w.bin, b.bin) AS bin,
        p_sweep, sweep_class, tsel_score, max_fst, max_log10_bf, max_xtx,
        p_sweep_rank, tsel_score_rank, max_fst_rank, max_log10_bf_rank, max_xtx_rank
    FROM within_segments AS w
    FULL JOIN between_each AS b ON w.population = b.population AND w.chrom = b.chrom AND w.bin = b.bin
)
SELECT population, chrom, bin,
    CASE WHEN chrom = 'unplaced' THEN bin + 1 ELSE bin * 10000 + 1 END AS start_pos,
    CASE WHEN chrom = 'unplaced' THEN bin + 1 ELSE bin * 10000 + 10000 END AS end_pos,
    p_sweep, sweep_class, tsel_score, max_fst, max_log10_bf, max_xtx,
    p_sweep_rank, tsel_score_rank, max_fst_rank, max_log10_bf_rank, max_xtx_rank
FROM joined

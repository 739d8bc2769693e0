-- What each method says around one gene, in each population.
-- $gene: its name or identifier, in any case
-- $flank = 50000: bases to add on each side
SELECT name, g.chrom, population, max(p_sweep) AS p_sweep, min(tsel_score_rank) AS tsel_rank,
    min(max_fst_rank) AS fst_rank, min(max_xtx_rank) AS xtx_rank, min(max_log10_bf_rank) AS log10_bf_rank
FROM genes AS g
JOIN evidence AS e ON e.chrom = g.chrom AND e.start_pos <= g.end_pos + $flank AND e.end_pos >= g.start_pos - $flank
WHERE upper($gene) IN (upper(name), upper(id))
GROUP BY name, g.chrom, population
ORDER BY name, g.chrom, population

-- The genes under the top candidates, each once: a list for a paper or an enrichment test.
-- $top = 100: how many candidates to take
SELECT name, id, g.chrom, g.start_pos, g.end_pos, min(rank) AS best_rank,
    string_agg(DISTINCT population, ',' ORDER BY population) AS populations
FROM genes AS g
JOIN candidates AS c ON c.chrom = g.chrom AND g.start_pos <= c.end_pos AND g.end_pos >= c.start_pos
WHERE rank <= $top
GROUP BY name, id, g.chrom, g.start_pos, g.end_pos
ORDER BY best_rank, g.start_pos, name

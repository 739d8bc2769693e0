-- Swept segments that hold a site whose frequency follows a covariate, with the populations swept there.
-- $least = 1: the least log10 Bayes factor
-- $rank = 0.01: the largest p_rank
WITH followed AS (
    SELECT DISTINCT ON (covariate, chrom, bin) covariate, chrom, bin, pos, log10_bf, beta
    FROM bayes_factors
    WHERE run = 'default' AND log10_bf >= $least AND p_rank <= $rank
    ORDER BY covariate, chrom, bin, log10_bf DESC, pos
)
SELECT covariate, chrom, pos, log10_bf, beta, string_agg(population, ',' ORDER BY population) AS swept_in
FROM followed JOIN sweep_segments USING (chrom, bin)
WHERE swept
GROUP BY covariate, chrom, pos, log10_bf, beta
ORDER BY log10_bf DESC, covariate, chrom, pos

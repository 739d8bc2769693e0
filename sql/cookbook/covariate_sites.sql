-- The sites that best follow each covariate, one to a segment.
-- $top = 20: how many for each covariate
WITH best AS (
    SELECT DISTINCT ON (covariate, chrom, bin) covariate, chrom, pos, id, allele, log10_bf, beta, beta_sd, p_rank
    FROM bayes_factors
    WHERE run = 'default' AND log10_bf > 0
    ORDER BY covariate, chrom, bin, log10_bf DESC, pos
)
SELECT * FROM (SELECT row_number() OVER (PARTITION BY covariate ORDER BY log10_bf DESC, chrom, pos) AS place, * FROM best)
WHERE place <= $top
ORDER BY covariate, place

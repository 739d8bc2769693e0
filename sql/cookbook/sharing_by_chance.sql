-- Swept segments that each pair shares, beside the number if their sweeps fell independently.
-- Neighbouring segments are not independent, so the ratio describes and does not test.
WITH counted AS (
    SELECT a.population AS population_a, b.population AS population_b, count(*) AS segments,
        count(*) FILTER (WHERE a.swept) AS swept_a, count(*) FILTER (WHERE b.swept) AS swept_b,
        count(*) FILTER (WHERE a.swept AND b.swept) AS shared
    FROM sweep_segments AS a
    JOIN sweep_segments AS b ON a.chrom = b.chrom AND a.bin = b.bin AND a.population < b.population
    GROUP BY a.population, b.population
)
SELECT *, shared / nullif(expected, 0) AS enrichment
FROM (SELECT *, CAST(swept_a AS DOUBLE) * swept_b / segments AS expected FROM counted)
ORDER BY enrichment DESC NULLS LAST, population_a, population_b

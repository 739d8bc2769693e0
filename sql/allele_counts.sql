-- sites.counts holds each allele's copies, population after population.
WITH cells AS (
    SELECT site, chrom, pos, bin,
        concat_ws(',', ref, alt) AS alleles,
        length(concat_ws(',', ref, alt)) - length(replace(concat_ws(',', ref, alt), ',', '')) + 1 AS width,
        unnest(range(CAST(cardinality(counts) AS BIGINT))) AS cell,
        unnest(counts) AS "count"
    FROM sites
)
SELECT site, chrom, pos, bin, population, split_part(alleles, ',', cell % width + 1) AS allele, "count"
FROM populations JOIN cells ON populations.index = cell / width
WHERE "count" > 0

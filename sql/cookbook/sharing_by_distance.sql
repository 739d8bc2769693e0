-- The share of one population's sweeps that another has too, against their genome-wide FST.
WITH distances AS (
    SELECT population_a, population_b, fst FROM fst_pairs WHERE run = 'default'
    UNION ALL
    SELECT population_b AS population_a, population_a AS population_b, fst FROM fst_pairs WHERE run = 'default'
)
SELECT class, population_a, population_b, fst, segments, shared, fraction
FROM sweep_sharing JOIN distances USING (population_a, population_b)
ORDER BY class, fst, population_a, population_b

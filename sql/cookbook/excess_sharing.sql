-- Pairs of populations that share a sweep, those furthest above what chance and relatedness predict first.
SELECT population_a, population_b, fst, swept_a + swept_b - shared AS swept_in_either, shared, expected, q_value,
    different_haplotypes, q_convergence
FROM sharing_pairs
WHERE run = 'default' AND shared > 0
ORDER BY p_value NULLS LAST, population_a, population_b

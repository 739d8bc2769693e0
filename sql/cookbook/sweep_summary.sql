-- How much of each population's classified genome is called a hard or a soft sweep.
SELECT population, count(*) AS segments, avg(CAST(hard AS INT)) AS hard, avg(CAST(soft AS INT)) AS soft,
    avg(CAST(swept AS INT)) AS swept
FROM sweep_segments
GROUP BY population
ORDER BY population

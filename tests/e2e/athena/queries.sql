-- One query to a line, giving a column `v`. `src` and the lookup `codes` are in test_athena.py.
SELECT count(*) AS v FROM src
SELECT count(DISTINCT flag) + count(s) * 10 AS v FROM src
SELECT count_if(a < 0) AS v FROM src GROUP BY flag
SELECT count(*) FILTER (WHERE s <> '') AS v FROM src
SELECT sum(a) AS v FROM src GROUP BY flag
SELECT sum(DISTINCT sign(a)) AS v FROM src
SELECT sum(rate) FILTER (WHERE b > 0) AS v FROM src
SELECT sum(price * b) / count(*) AS v FROM src
SELECT sum(price) AS v FROM src WHERE id > 99
SELECT avg(rate) AS v FROM src GROUP BY flag
SELECT avg(DISTINCT sign(b)) AS v FROM src
SELECT avg(x) AS v FROM src GROUP BY id
SELECT min(x) AS v FROM src GROUP BY id
SELECT max(x / b) AS v FROM src GROUP BY id
SELECT min(x / b) AS v FROM src GROUP BY id
SELECT max(x) AS v FROM src GROUP BY flag
SELECT max(s) || min(s) AS v FROM src
SELECT max(flag) AS v FROM src
SELECT hour(max(ts AT TIME ZONE 'Asia/Tokyo')) AS v FROM src
SELECT max_by(s, a) AS v FROM src GROUP BY flag
SELECT min_by(d, s) AS v FROM src GROUP BY flag
SELECT min_by(a, x) AS v FROM src
SELECT max_by(nullif(a, a), id) AS v FROM src
SELECT arbitrary(s) || any_value(t) AS v FROM src GROUP BY id
SELECT every(a > -99) AND bool_and(s <> '') OR bool_or(flag) AS v FROM src GROUP BY flag
SELECT round(stddev(b) + stddev_samp(price) + stddev_pop(rate), 6) AS v FROM src
SELECT round(variance(b) + var_samp(price) + var_pop(rate), 6) AS v FROM src GROUP BY flag
SELECT grouping(flag) * 100 + count(*) AS v FROM src GROUP BY ROLLUP (flag)
SELECT year(d) + 1 AS v FROM src GROUP BY year(d)
SELECT year(d) / 100 AS v FROM src GROUP BY 1 HAVING year(d) / 100 > 19 AND count(*) > 1
SELECT upper(substr(s, 1, 1)) AS v FROM src GROUP BY substr(s, 1, 1), 'constant'
SELECT sum(sum(b)) OVER (ORDER BY sign(a)) AS v FROM src GROUP BY sign(a)
SELECT DISTINCT sign(a) AS v FROM src ORDER BY sign(a)
SELECT s AS v FROM src ORDER BY length(s) DESC, id LIMIT 2
SELECT a AS v FROM src ORDER BY 1 OFFSET 1 LIMIT 3
SELECT sum(b) OVER w + count(*) OVER w AS v FROM src WINDOW w AS (PARTITION BY a > 0)
SELECT a / b AS v FROM src WHERE b <> 0 AND a / b <> 1
SELECT v FROM (SELECT a / b AS v FROM src WHERE b <> 0) WHERE v IS NOT NULL
SELECT "A" + Src."B" AS v FROM src WHERE a < 100
SELECT id AS v FROM (SELECT *, row_number() OVER (PARTITION BY flag ORDER BY id DESC) AS n FROM src) WHERE n = 1
WITH local AS (SELECT ts AT TIME ZONE 'Asia/Tokyo' AS at FROM src) SELECT date(at) AS v FROM local
WITH read AS (SELECT try(from_iso8601_timestamp(iso)) AS at FROM src) SELECT at AT TIME ZONE 'UTC' AS v FROM read
WITH parts AS (SELECT split(s, '-') AS p FROM src) SELECT element_at(parts.p, 2) || parts.p[1] AS v FROM parts
SELECT a AS v FROM src UNION SELECT price FROM src
SELECT price AS v FROM src UNION ALL SELECT x FROM src UNION ALL SELECT NULL
SELECT d AS v FROM src UNION ALL SELECT ts FROM src
SELECT v / 2 AS v FROM (SELECT b AS v FROM src UNION ALL SELECT 0.5)
SELECT a AS v FROM src EXCEPT SELECT code FROM codes
SELECT a AS v FROM src INTERSECT SELECT code FROM codes
SELECT name AS v FROM src JOIN codes ON a = code
SELECT name AS v FROM src LEFT JOIN codes ON a = code AND name <> '' AND b > 0
SELECT name AS v FROM src, codes WHERE code = a AND flag
SELECT name AS v FROM src CROSS JOIN codes WHERE a BETWEEN code - 1 AND code + 1
SELECT name AS v FROM src JOIN codes ON CAST(a AS varchar) = CAST(code AS varchar)
SELECT name AS v FROM src JOIN codes ON x = code / 2e0
SELECT name AS v FROM src JOIN codes ON price = code
SELECT name AS v FROM src JOIN codes ON s LIKE name || '%'
SELECT coalesce(s, name) AS v FROM src FULL JOIN codes ON a = code
SELECT p.id * 10 + q.id AS v FROM src p JOIN src q ON p.x = q.x
SELECT label AS v FROM src JOIN (VALUES (5, 'five'), (0, '零')) AS m (k, label) ON a = k
SELECT id AS v FROM src WHERE a IN (SELECT code FROM codes) AND b > 0
SELECT id AS v FROM src WHERE a NOT IN (SELECT code FROM codes)
SELECT id AS v FROM src WHERE a NOT IN (SELECT code FROM codes WHERE code IS NOT NULL)
SELECT id AS v FROM src WHERE flag OR NOT a IN (SELECT code FROM codes)
SELECT id AS v FROM src WHERE NOT EXISTS (SELECT 1 FROM codes WHERE code = a AND name <> '')
SELECT id AS v FROM src WHERE EXISTS (SELECT 1 FROM codes WHERE code > a)
SELECT id AS v FROM src WHERE b < 0 OR EXISTS (SELECT 1 FROM codes WHERE code = a)
SELECT a IN (SELECT code FROM codes) AS v FROM src
SELECT a - 1 NOT IN (SELECT code FROM codes WHERE code > 0) AS v FROM src
SELECT (SELECT max(name) FROM codes WHERE code = a) AS v FROM src
SELECT (SELECT count(*) FROM codes WHERE code = src.a) + 1 AS v FROM src
SELECT (SELECT sum(code) FROM codes WHERE code = src.a) AS v FROM src
SELECT (SELECT coalesce(sum(code), 7) / 2 FROM codes WHERE code = big) AS v FROM src
SELECT (SELECT avg(code) FROM codes WHERE code = x * 2) AS v FROM src
SELECT x IN (SELECT code / 2e0 FROM codes WHERE code <> 0) AS v FROM src
SELECT b - (SELECT avg(b) FROM src) AS v FROM src
SELECT id = (SELECT count(*) FROM codes WHERE code IN (SELECT code - 5 FROM codes)) AS v FROM src
SELECT id * 100 + row_number() OVER (w ORDER BY id) AS v FROM src WINDOW w AS (PARTITION BY flag)
SELECT sum(id) OVER (later ROWS 1 PRECEDING) AS v FROM src WINDOW w AS (PARTITION BY flag), later AS (w ORDER BY id)
SELECT id AS v FROM src WINDOW w AS (ORDER BY s) ORDER BY rank() OVER w LIMIT 2
SELECT bool_or(flag) OVER w AND NOT bool_and(flag) OVER w AS v FROM src WINDOW w AS (ORDER BY id ROWS 1 PRECEDING)
SELECT id AS v FROM src WHERE 7 NOT IN (SELECT code FROM codes)
SELECT id AS v FROM src WHERE a IN (SELECT code FROM codes WHERE code < b)
SELECT id AS v FROM src WHERE a IN (SELECT max(code) FROM codes)
SELECT id AS v FROM src WHERE x IN (SELECT code FROM codes)
SELECT id AS v FROM src WHERE x IN (SELECT x FROM src)
SELECT id AS v FROM src WHERE price IN (SELECT code * 1e0 FROM codes)
SELECT id AS v FROM src WHERE x NOT IN (SELECT code FROM codes WHERE code IS NOT NULL)
SELECT id AS v FROM src WHERE a IS DISTINCT FROM b + 3 AND flag OR s IS NOT DISTINCT FROM t AND id = 7
SELECT v / 2 AS v FROM (SELECT b AS v FROM src INTERSECT SELECT 3.0)
SELECT v / 2 AS v FROM (SELECT b AS v FROM src EXCEPT SELECT 2e0)
SELECT count(*) AS v FROM (SELECT x FROM src EXCEPT SELECT 0e0)
SELECT count(*) AS v FROM src GROUP BY round(b / 10e0)
SELECT count(*) + abs(round(b / 10e0)) AS v FROM src GROUP BY round(b / 10e0)
SELECT count(DISTINCT round(b / 10e0)) AS v FROM src
SELECT count(*) AS v FROM (SELECT DISTINCT round(b / 10e0) FROM src)
SELECT count(*) OVER (PARTITION BY round(b / 10e0)) + rank() OVER (ORDER BY b * 0e0) AS v FROM src
SELECT id AS v FROM src ORDER BY sqrt(b), id LIMIT 2
